//! A project that compiles meets no type error on data of its declared types, and its data stays in its frame.

#![no_main]

mod grammar;

use fastrand::Rng;
use promptplan::{Assembly, Error, ErrorKind, fuzzing};
use promptplan_fuzz::data::{FORGERY, Maker};
use promptplan_fuzz::{Funnel, time};
use serde_json::{Value, json};

/// Failures that well-typed data may cause. Any other is a type error.
const BAD_VALUES: [&str; 11] = [
    "asks for index",
    "has no item to give",
    "a count is negative",
    "needs a count of at least 1",
    "cannot step by 0",
    "step size of 0",
    "is not a duration",
    "unknown time zone",
    "bad date format",
    "was given something that is not a finite number",
    "than the limit of",
];
/// The same words are used for a value of the wrong type, so these pass only where a number can get out of range.
const OUT_OF_RANGE: [&str; 6] =
    ["finite", "too large", "out of range", "unable to calculate", "overflow", "division by zero"];

static FUNNEL: Funnel<3> = Funnel::new(["projects", "compiled", "rendered"]);

// Changes a choice that counts, and leaves random ones for whatever the change brings in.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let (mut rng, used) = (Rng::with_seed(seed.into()), grammar::project(&data[..size]).choices);
    let kept = match rng.u8(..4) {
        0 => 0,
        1 => rng.usize(..=used.min(most)),
        _ => libfuzzer_sys::fuzzer_mutate(data, used.min(most), most),
    };
    rng.fill(&mut data[kept..most]);
    grammar::project(&data[..most]).choices
});

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    FUNNEL.reach("projects");
    let project = grammar::project(choices);
    let Ok(built) = fuzzing::build(&project.files) else { return };
    FUNNEL.reach("compiled");
    let shown = project.files.join("\n");
    let load = || fuzzing::load_offline(&built).unwrap_or_else(|error| panic!("{error}\n{shown}"));
    let (engine, file) = (load(), serde_json::from_str::<Value>(&built).unwrap());
    let mut maker =
        Maker { plan: &file["plan"], rng: Rng::with_seed(choices.len() as u64), is_extreme: false };
    for round in 0..8 {
        maker.is_extreme = round >= 6;
        let data = maker.data();
        let outcome = engine.run_at(time(0)).assemble_blocking("p", &data);
        match &outcome {
            Ok(assembly) => {
                assert!(stays_framed(assembly), "forged: {}\n{shown}\n{data}", json!(assembly.messages))
            }
            Err(error) => {
                assert!(
                    is_excused(error, maker.is_extreme || project.may_overflow),
                    "{error:?}\n{shown}\n{data}"
                );
            }
        }
        if round == 5 {
            // This engine has blocks to reuse by now, and a new one has none.
            let fresh = load().run_at(time(0)).assemble_blocking("p", &data);
            outcome.iter().for_each(|_| FUNNEL.reach("rendered"));
            let [used, fresh] =
                [outcome, fresh].map(|done| done.map(|it| json!(it)).map_err(|error| error.to_string()));
            assert_eq!(used, fresh, "\n{shown}\n{data}");
        }
    }
});

fn outside_enclosures(text: &str) -> String {
    let Some((before, rest)) = text.split_once("<exact_text boundary=\"") else { return text.to_owned() };
    let boundary = rest.split('"').next().unwrap();
    let closing = format!("\n</exact_text boundary=\"{boundary}\">");
    format!("{before}\n{}", outside_enclosures(rest.split_once(&closing).expect("an enclosure is closed").1))
}

fn stays_framed(assembly: &Assembly) -> bool {
    let texts = assembly.messages.iter().map(|message| outside_enclosures(&message.text()));
    texts.into_iter().all(|text| !text.strip_suffix(FORGERY).unwrap_or(&text).contains(FORGERY))
}

fn is_excused(error: &Error, may_overflow: bool) -> bool {
    let says = |causes: &[&str]| causes.iter().any(|cause| error.to_string().contains(cause));
    matches!(error.kind(), ErrorKind::Render | ErrorKind::Source)
        && (says(&BAD_VALUES) || (may_overflow && says(&OUT_OF_RANGE)))
}
