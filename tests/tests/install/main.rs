//! What a new user meets: the manual, and the ways to install.

mod manual;
mod release_checks;
