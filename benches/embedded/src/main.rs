//! Usage: `embedded PLAN QUESTION`

use std::collections::HashMap;
use std::time::SystemTime;

use promptplan::{Assembler, BoxError, Outcome};

fn main() -> Result<(), BoxError> {
    let [plan, question] = [1, 2].map(|place| std::env::args().nth(place).unwrap_or_default());
    let assembler = Assembler::from_plan(&std::fs::read_to_string(plan)?)?;
    match assembler.assemble("answer", HashMap::from([("question", question)]), SystemTime::now(), None)? {
        Outcome::Assembled(assembly) => {
            assembly.messages.iter().for_each(|message| println!("{}", message.text()))
        }
        Outcome::Needs(sources) => return Err(format!("the data lacks {sources:?}").into()),
    }
    Ok(())
}
