//! The command under limits of the system's own.

use std::process::{Command, Stdio};

use crate::support::Project;

pub const CHECK: &[&str] = &["check", "."];
pub const RENDER: &[&str] = &["render", ".", "p", "--allow-exec"];
pub const WITH_DATA: &[&str] = &["render", ".", "p", "--data=data.json"];

/// This counts what is reserved too, such as 256 MiB for the compiler's stack.
const KIBIBYTES: usize = 1_536 * 1024;
/// For a debug build on a slow machine.
const CPU_SECONDS: usize = 90;

pub fn capped(project: &Project, args: &[&str]) -> Command {
    let (plain, mut command) = (project.command(args), Command::new("sh"));
    // Each thread's stack counts, so their number must not follow the machine's cores.
    command.current_dir(project.path()).env("TOKIO_WORKER_THREADS", "2").env("NO_PROXY", "127.0.0.1");
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let caps = format!("ulimit -c 0 && ulimit -d {KIBIBYTES} && ulimit -t {CPU_SECONDS} && exec \"$@\"");
    command.args(["-c", &caps, "sh"]).arg(plain.get_program()).args(args);
    command
}

#[track_caller]
pub fn assert_refused(project: &Project, args: &[&str], cause: &str) {
    assert_fails(&mut capped(project, args), cause);
}

#[track_caller]
pub fn assert_fails(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let told = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let (status, args) = (output.status, Vec::from_iter(command.get_args().skip(4)));
    assert!(
        status.code() == Some(1) && told.contains(cause),
        "{args:?} lacks `{cause}`: {status}\n{told:.600}"
    );
}

/// Adds a file of zeros that takes no room on the disk.
pub fn with_sparse(project: Project, path: &str, bytes: usize) -> Project {
    project.write(path, "");
    std::fs::File::create(project.join(path)).unwrap().set_len(bytes as u64).unwrap();
    project
}

/// Standard input that goes on for as long as it is read.
pub fn endless() -> Stdio {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::thread::spawn(move || pour(&mut writer));
    reader.into()
}

/// Writes until the other end is closed.
pub fn pour(out: &mut impl std::io::Write) {
    let spaces = [b' '; 1 << 16];
    while out.write_all(&spaces).is_ok() {}
}
