//! `kerntape view`.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use inspect::export::{self, Format};
use inspect::wording::{bytes, duration};
use serde_json::json;
use tiny_http::{Header, Method, Request, Response, Server};

use crate::choice::ChoiceArgs;
use crate::input::Paths;
use crate::report::title;
use crate::terminal::{self, Progress};

/// Perfetto's UI keeps a trace in the browser's memory.
const MOST_EVENTS: u64 = 2_000_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The port to listen on, at 127.0.0.1 [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Where the browser gets Perfetto's UI
    #[arg(long, value_name = "URL", value_parser = web_address, default_value = "https://ui.perfetto.dev")]
    ui: String,
    #[command(flatten)]
    choice: ChoiceArgs,
}

fn web_address(text: &str) -> Result<String> {
    let is_web = text.starts_with("https://") || text.starts_with("http://");
    ensure!(is_web, "give an address that begins with https:// or http://");
    Ok(text.to_owned())
}

pub fn run(args: Args) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .with_context(|| format!("listening on port {}", args.port))?;
    let port = listener.local_addr()?.port();
    let page = ::report::viewer(&json!({"ui": args.ui, "title": title(&args.paths.inputs)}))?;
    let trace = pftrace(&args.paths, args.choice)?;
    // The machine's other users can reach the port too.
    let secret = format!("/{:016x}{:016x}/", getrandom::u64()?, getrandom::u64()?);
    let server = Server::from_listener(listener, None).map_err(|error| anyhow!(error))?;

    terminal::say(&format!("serving {} at this address until Ctrl-C:", bytes(trace.len() as u64)));
    terminal::print(&format!("http://127.0.0.1:{port}{secret}\n"))?;
    terminal::say("if your browser is on another machine, run this there first:");
    terminal::print(&format!("ssh -N -L {port}:127.0.0.1:{port} {}\n", login()?))?;
    let files = [("", "text/html", page.as_bytes()), ("trace", "application/octet-stream", &trace)];
    std::thread::scope(|scope| {
        for request in server.incoming_requests() {
            let name =
                request.url().strip_prefix(&secret).filter(|_| *request.method() == Method::Get);
            let file = files.iter().find(|file| Some(file.0) == name);
            // A download that stalls must not hold up the next.
            scope.spawn(move || respond(request, file.map(|&(_, kind, content)| (kind, content))));
        }
    });
    Ok(())
}

/// Of too many events, the first.
fn pftrace(paths: &Paths, choice: ChoiceArgs) -> Result<Vec<u8>> {
    let progress = Progress::start("Reading");
    let choice = choice.choice(&progress)?;
    let inputs = inspect::open_keeping(&paths.inputs, Format::Pftrace.keep(), Ok)?;
    let mut selection = choice.of(&inputs.processes)?;
    let mut warnings = [&inputs.warnings[..], &selection.warnings].concat();
    if let Some(end) = export::keep_first(&mut selection.parts, MOST_EVENTS)? {
        warnings.push(format!(
            "there are over {MOST_EVENTS} events, so this ends {} into the run: --from {} shows \
             what follows, and --steps and --ranks pick other parts",
            duration(end),
            humantime::format_duration(Duration::from_millis(end / 1_000_000))
                .to_string()
                .replace(' ', ""),
        ));
    }
    let is_empty = !export::has_more_events(&selection.parts, 0)?;
    ensure!(!is_empty, "nothing was recorded in that part of the run");
    let trace = export::pftrace_in_memory(&selection.parts)?;
    drop(progress);
    terminal::warn(&warnings);
    Ok(trace)
}

/// `user@host`, for a shell.
fn login() -> Result<String> {
    let user = std::env::var("USER").map(|user| user + "@").unwrap_or_default();
    let login = user + &rustix::system::uname().nodename().to_string_lossy();
    Ok(terminal::escape(&shlex::try_quote(&login)?))
}

/// `file` is a media type and its content.
fn respond(request: Request, file: Option<(&str, &[u8])>) {
    let (kind, content) = file.unwrap_or(("text/plain", b"Not found\n"));
    let headers = [("Content-Type", kind), ("Cache-Control", "no-store")]
        .map(|(name, value)| Header::from_bytes(name, value).expect("it is well formed"));
    let status = if file.is_some() { 200 } else { 404 };
    let response = Response::new(status.into(), headers.into(), content, Some(content.len()), None);
    // A browser that has left needs no answer.
    let _ = request.respond(response);
}
