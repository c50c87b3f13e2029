//! The `dovetrace` command.

fn main() -> std::process::ExitCode {
    dovetrace::main()
}
