//! A long history cut to its newest tokens, beside the peers that can do so.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use crate::measure::{at_least, heading};
use crate::peer::Peer;
use crate::race::{Entrant, race};
use crate::workload::{Chat, Workload, is_installed};

const ROUNDS: usize = 11;
const PEERS: [&str; 3] = ["prompt-tsx", "prompt-poet", "langchain-core"];
const COLD: &str = "promptplan, on text that it has not seen";
const WARM: &str = "promptplan, with one turn added";

pub fn run() {
    if !is_installed() {
        return;
    }
    let (chat, ranks) = (&Chat::USUAL, ranks());
    let setup = json!({"system": Chat::SYSTEM, "budget": chat.budget, "ranks": ranks.path()});
    let primer = Chat { messages: 2, ..*chat }.data();
    let mut entrants =
        vec![Entrant::cold(COLD, chat, primer), Entrant::warm(WARM, chat), Entrant::by_hand(chat)];
    entrants.extend(PEERS.map(|name| Entrant::peer(chat, Peer::start("trim", name, &setup))));

    let results = race(ROUNDS, entrants);
    let fastest = PEERS.into_iter().min_by_key(|name| results.time(name)).unwrap();
    heading("trim; ratio to our first row");
    results.print(COLD);
    for name in [COLD, WARM] {
        let what = format!("trim, {name}, speed against {fastest}, the fastest library");
        at_least(&what, results.ratio(fastest, name), 50.0);
    }
}

/// The o200k vocabulary, so that the peers need not download it.
fn ranks() -> tempfile::NamedTempFile {
    let (bpe, mut file) = (&bpe_openai::o200k_base().bpe, tempfile::NamedTempFile::new().unwrap());
    let lines = (0..bpe.num_tokens() as u32).map(|id| BASE64_STANDARD.encode(bpe.token_bytes(id)) + "\n");
    file.write_all(lines.collect::<String>().as_bytes()).unwrap();
    file
}
