//! The native side of the comparison: answers the request on standard input.

use std::io::Read;

fn main() -> std::io::Result<()> {
    let mut request = Vec::new();
    std::io::stdin().read_to_end(&mut request)?;
    print!("{}", wasm_host::answer(&request));
    Ok(())
}
