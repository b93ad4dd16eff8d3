//! PyTorch's operators, on CPU tensors, with launches on the simulator from inside them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use kerntape_tests::Job;
use serde_json::{Value, json};
use xtask::{paths, python};

fn job(code: &str) -> Job {
    Job::python_at(python::TORCH.python().unwrap(), code)
        .beside_pytorch()
        .env("KERNTAPE_TRACE", "cuda,pytorch,nvtx")
}

/// How often each operator or range lies under each path from "epoch" down, by sequence number.
fn tree(operators: impl IntoIterator<Item = (String, Value)>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for (path, number) in operators.into_iter().filter(|(path, _)| path.starts_with("epoch")) {
        // torch.profiler copies a backward node's number to the range around it afterwards.
        let is_copy = path.rsplit('/').next().unwrap().starts_with("autograd::engine");
        let number = if is_copy { Value::Null } else { number };
        *counts.entry(format!("{path} {number}")).or_default() += 1;
    }
    counts
}

pub fn assert_like_torch_profiler(python: &Path, model: &str) {
    let train = || {
        Job::new(python)
            .args(["-B".into(), paths::workspace().join("tests/jobs/models.py"), model.into()])
            .beside_pytorch()
    };
    let ours = train().succeed();
    let theirs = train().args(["theirs.json"]).without("LD_PRELOAD").succeed();
    assert_eq!(ours.stdout.lines().count(), 6);
    assert_eq!(ours.stdout, theirs.stdout, "the losses differ");
    assert_eq!((ours.messages().len(), ours.files("").len()), (1, 2), "{}", ours.stderr);

    let trace = ours.trace();
    let paths = trace.paths(&["cpu_op", "user_annotation"]).into_iter();
    let mut found =
        tree(paths.map(|(path, it)| (path, it.args["fields"]["Sequence number"].clone())));
    found.retain(|path, _| !path.contains("Python GC"));
    let reference = fs::read(theirs.root().join("theirs.json")).unwrap();
    let expected = tree(serde_json::from_slice::<Vec<_>>(&reference).unwrap());
    let only_in = |one: &BTreeMap<_, _>, other: &BTreeMap<_, _>| {
        format!(
            "{:#?}",
            Vec::from_iter(
                one.iter().filter(|(path, count)| other.get(*path) != Some(*count)).take(5)
            )
        )
    };
    assert!(
        found == expected,
        "ours: {}\ntheirs: {}",
        only_in(&found, &expected),
        only_in(&expected, &found)
    );
    assert!(found.values().sum::<usize>() > 5000);

    let backward = "epoch/autograd::engine::evaluate_function: LaunchBackward/LaunchBackward";
    assert_eq!(trace.paths_of_kernels(), ["epoch/Launch", backward].repeat(6));
}

#[test]
#[ignore = "full: needs PyTorch"]
fn the_operators_of_a_transformer_and_a_resnet_are_torch_profilers() {
    for model in ["transformer", "resnet"] {
        assert_like_torch_profiler(&python::TORCH.python().unwrap(), model);
    }
}

#[test]
#[ignore = "full: needs PyTorch"]
fn it_works_imported_late_on_any_thread_and_beside_torch_profiler() {
    let code = "gpu.launch(); import torch; torch.zeros(1)\n\
        thread = gpu.threading.Thread(target=torch.eye, args=[1]); thread.start(); thread.join()\n\
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile: torch.ones(3)\n\
        assert 'aten::ones' in [event.name for event in profile.events()]\n\
        future = torch.futures.Future()\n\
        with torch.profiler.record_function('async') as range: range._call_end_callbacks_on_future(future)\n\
        time.sleep(0.05); thread = gpu.threading.Thread(target=future.set_result, args=[1]); thread.start(); thread.join()";
    let trace = job(code).succeed().trace();
    let [zeros, eye, ones] = ["zeros", "eye", "ones"].map(|name| {
        trace
            .in_order("cpu_op")
            .into_iter()
            .rfind(|event| event.name == format!("aten::{name}"))
            .unwrap()
            .tid
    });
    assert!(zeros == ones && zeros != eye);
    assert!(trace.named("user_annotation", "async").dur > 50_000_000);
}

#[test]
#[ignore = "full: needs PyTorch"]
fn compiled_code_and_its_compilation_are_recorded() {
    let code = "import torch; gpu.launch()\n\
        function = torch.compile(lambda values: values.sin().sum(), backend='aot_eager')\n\
        values = torch.ones(3, requires_grad=True); function(values)\n\
        with torch.profiler.record_function('step'): function(values).backward()\n\
        with torch.profiler.record_function('again'): function(torch.ones(2, 2))";
    let trace = job(code).env("KERNTAPE_TRACE", "default").succeed().trace();
    let paths =
        Vec::from_iter(trace.paths(&["cpu_op", "user_annotation"]).into_iter().map(|it| it.0));
    let has =
        |start: &str, end: &str| paths.iter().any(|it| it.starts_with(start) && it.ends_with(end));
    assert!(
        has("step/", "CompiledFunction/aten::sin")
            && has("step/", "CompiledFunctionBackward/aten::cos"),
        "{paths:?}"
    );
    let compilations = Vec::from_iter(paths.iter().filter(|it| it.ends_with("torch.compile")));
    assert_eq!(
        compilations.first().zip(compilations.last()),
        Some((&&"torch.compile".into(), &&"again/torch.compile".into()))
    );
}

#[test]
#[ignore = "full: needs PyTorch"]
fn emit_nvtx_adds_shapes_and_no_second_operator() {
    let code = "import torch; gpu.launch(); from torch._C import _autograd as api, _profiler as kinds\n\
        values = torch.ones(2, 3, requires_grad=True)\n\
        config = kinds.ProfilerConfig(kinds.ProfilerState.NVTX, True, False, False, False, False, kinds._ExperimentalConfig())\n\
        api._enable_profiler(config, set()); values.sin(); api._disable_profiler()";
    for sources in ["cuda,nvtx", "cuda,nvtx,pytorch"] {
        let trace = job(code).env("KERNTAPE_TRACE", sources).succeed().trace();
        let fields = &trace.named("cpu_op", "aten::sin").args["fields"];
        assert_eq!(fields, &json!({"Sequence number": 0, "Input Dims": [[2, 3]]}), "{sources}");
    }
}

#[test]
#[ignore = "full: needs PyTorch"]
fn each_outermost_operator_has_the_users_own_line() {
    let code = "import torch; gpu.launch(); layer = torch.nn.Linear(2, 2); values = torch.ones(1, 2)\n\
        def forward():\n \
            with torch.profiler.record_function('range'): layer(values)\n\
        forward()";
    let trace = job(code).env("KERNTAPE_TRACE", "cuda,pytorch,python").succeed().trace();
    let paths = trace.paths(&["cpu_op", "user_annotation", "python_function"]);
    assert!(
        paths.iter().any(|it| it.0 == "range/<string>(4): forward/aten::linear/aten::addmm"),
        "{paths:?}"
    );
}

#[test]
#[ignore = "full: needs PyTorch"]
fn an_unchecked_release_is_left_alone_with_one_line() {
    let job = job(
        "import ctypes; ctypes.CDLL(os.path.abspath('torch/lib/libtorch_marker.so')); import torch; gpu.launch(); torch.ones(1)",
    );
    // The version is read beside the first of PyTorch's libraries.
    fs::create_dir_all(job.root().join("torch/lib")).unwrap();
    fs::copy(
        kerntape_tests::library("one_device"),
        job.root().join("torch/lib/libtorch_marker.so"),
    )
    .unwrap();
    fs::write(job.root().join("torch/version.py"), "__version__ = '2.99.0+cu140'\n").unwrap();
    let outcome = job.succeed();
    assert!(
        outcome.messages()[0].contains("2.99.0+cu140 has not been checked"),
        "{}",
        outcome.stderr
    );
    assert_eq!((outcome.trace().count("cpu_op"), outcome.trace().count("kernel")), (0, 1));
}
