//! The `dovetrace` command.

fn main() -> std::process::ExitCode {
    dovetrace::cli::main()
}
