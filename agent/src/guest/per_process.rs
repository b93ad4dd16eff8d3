//! A static that a forked child finds fresh.

use once_cell::race::OnceBox;

/// The child never touches its parent's value, whose locks and threads did not survive the fork.
/// Making a value takes no lock either.
pub struct PerProcess<T>(OnceBox<Link<T>>);

struct Link<T> {
    pid: u32,
    value: T,
    child: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        PerProcess(OnceBox::new())
    }

    pub fn get(&self) -> &T {
        let pid = std::process::id();
        let new = || Box::new(Link { pid, value: T::default(), child: PerProcess::new() });
        let mut link = self.0.get_or_init(new);
        // An ancestor that has exited may have had our id, so only the last link counts.
        while link.pid != pid || link.child.0.get().is_some() {
            link = link.child.0.get_or_init(new);
        }
        &link.value
    }
}
