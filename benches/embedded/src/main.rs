//! Usage: `embedded PLAN QUESTION`

use std::collections::HashMap;

use promptplan::{Engine, Error};

fn main() -> Result<(), Error> {
    let [plan, question] = [1, 2].map(|place| std::env::args().nth(place).unwrap_or_default());
    let assembly =
        Engine::load(plan)?.assemble_blocking("answer", HashMap::from([("question", question)]))?;
    assembly.messages.iter().for_each(|message| println!("{}", message.text()));
    Ok(())
}
