//! The time and the heap for a catalogue of 1,000 skills, against one of 100.

use promptplan::Engine;

use crate::measure::{at_most, heading, medians, micros, project, repeats, row};

const KDL: &str = r#"
type Skill { name string; description string escape=line; body string }
source skills map<Skill> timeout="60s" { files "skills/*/SKILL.md" }
prompt p { user tag=skills text="{% for s in skills | values %}{{ s.name }}: {{ s.description }}\n{% endfor %}" }
"#;

pub fn run() {
    let counts = [100, 1_000];
    let folders = counts.map(folder_of);
    let engines = folders.each_ref().map(|folder| Engine::load(folder.path()).unwrap());
    let [mut small, mut large] = [0, 1].map(|index| {
        let engine = &engines[index];
        move || {
            let assembly = engine.assemble_blocking("p", ()).unwrap();
            assert_eq!(assembly.messages[0].text().matches("skill-").count(), counts[index]);
        }
    });
    heading("1,000 skills of 4 KB, read afresh and listed; ratio to 100");
    let times = medians(repeats(101), [&mut small, &mut large]);
    let ratio = times[1].as_secs_f64() / times[0].as_secs_f64();
    row(&format!("time, from {}", micros(times[0])), &micros(times[1]), ratio);
    at_most("time for ten times the skills", ratio, 12.0);
    crate::report("skills", [crate::peak(small).0, crate::peak(large).0]);
}

fn folder_of(count: usize) -> tempfile::TempDir {
    let folder = project(KDL);
    let body = "Read the file, change one thing, and run the tests again.\n".repeat(70);
    for index in 0..count {
        let skill = folder.path().join(format!("skills/skill-{index}"));
        std::fs::create_dir_all(&skill).unwrap();
        let text =
            format!("---\nname: skill-{index}\ndescription: Does chore {index}, when asked.\n---\n{body}");
        std::fs::write(skill.join("SKILL.md"), text).unwrap();
    }
    folder
}
