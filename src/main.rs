//! The `promptplan` command.

fn main() -> std::process::ExitCode {
    promptplan::run_command(std::env::args_os()).into()
}
