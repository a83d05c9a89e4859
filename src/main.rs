//! The `promptplan` command.

fn main() -> std::process::ExitCode {
    promptplan::cli::main(std::env::args_os()).into()
}
