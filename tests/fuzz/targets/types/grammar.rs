//! Writes a project by the rules in `grammar.txt`. Each byte of the input makes one choice.

use std::sync::LazyLock;

const SCALARS: [&str; 7] = ["S", "I", "F", "B", "T", "D", "E"];
const BASES: [(&str, &str); 11] = [
    ("S", "string"),
    ("I", "int"),
    ("F", "float"),
    ("B", "bool"),
    ("T", "timestamp"),
    ("D", "duration"),
    ("E", "E"),
    ("R", "R"),
    ("J", "json"),
    ("M", "messages"),
    ("A", "media"),
];
const RECORD: &str =
    "type R { s string; n int; f float; d duration; e E; j json; o string?; m int?; l list<string>; r R? }\n";
const ENUM: &str = "enum E a b\n";
const DEEPEST: usize = 7;
/// One value in so many has a type other than the one that its place wants.
const MISTYPED: usize = 24;

struct Rule {
    gives: &'static str,
    text: &'static str,
    may_overflow: bool,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let lines =
        include_str!("grammar.txt").lines().filter(|line| !line.is_empty() && !line.starts_with("//"));
    let rules = lines.flat_map(|line| {
        let (head, texts) = line.split_once(' ').unwrap();
        let (gives, may_overflow) = (head.trim_end_matches('!'), head.ends_with('!'));
        texts.split(" ¦ ").map(move |text| Rule { gives, text: text.trim(), may_overflow })
    });
    let rules: Vec<_> = rules.collect();
    for name in promptplan::fuzzing::filter_names() {
        let uses =
            |rule: &Rule| ["| ", "is "].iter().any(|before| rule.text.contains(&format!("{before}{name}")));
        assert!(rules.iter().any(uses), "the grammar lacks `{name}`");
    }
    rules
});

#[derive(Default)]
pub struct Project {
    /// The KDL file, and then the templates that it includes.
    pub files: Vec<String>,
    /// Whether a number or a time in it may get out of range on tame data.
    pub may_overflow: bool,
    /// How many bytes of the input it took.
    pub choices: usize,
}

pub fn project(choices: &[u8]) -> Project {
    let project = Project { files: vec![String::new()], ..Project::default() };
    let mut writer =
        Writer { choices: choices.iter(), project, inputs: Vec::new(), scope: Vec::new(), names: 0 };
    let mut kdl = writer.by_rule("Z", 0);
    for (name, ty) in &writer.inputs {
        kdl += &format!("\ninput {name} \"{}\"", written(ty));
    }
    let mentions = |name| kdl.split(|c: char| !c.is_alphanumeric()).any(|word| word == name);
    let types = [(mentions("R"), RECORD), (mentions("R") || mentions("E"), ENUM)];
    let types: String = types.iter().filter(|(is_used, _)| *is_used).map(|(_, text)| *text).collect();
    writer.project.files[0] = types + &kdl;
    writer.project.choices = choices.len() - writer.choices.len();
    writer.project
}

fn written(ty: &str) -> String {
    match ty.split_at(1) {
        ("L", item) => format!("list<{}>", written(item)),
        ("K", item) => format!("map<{}>", written(item)),
        ("O", inner) => format!("{}?", written(inner).trim_end_matches('?')),
        _ => BASES.iter().find(|(code, _)| *code == ty).unwrap().1.to_owned(),
    }
}

/// Splits a type's code, such as `LOS`, off the start of `text`.
fn code(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !"LKOCU".contains(c)).unwrap() + 1)
}

struct Writer<'a> {
    choices: std::slice::Iter<'a, u8>,
    project: Project,
    inputs: Vec<(String, String)>,
    /// The code and the type of each thing on offer, the innermost last.
    scope: Vec<(String, String)>,
    names: usize,
}

/// One use of a rule.
#[derive(Default)]
struct Use {
    variables: Vec<(char, String)>,
    /// What the next `«` puts on offer.
    pending: Vec<(String, String)>,
}

impl Writer<'_> {
    /// Zero once the input has run out, which always leads to the simplest form.
    fn choose(&mut self, count: usize) -> usize {
        self.choices.next().map_or(0, |byte| usize::from(*byte) % count)
    }

    fn any_type(&mut self) -> String {
        match self.choose(8) {
            1 | 2 if !self.scope.is_empty() => {
                let index = self.choose(self.scope.len());
                self.scope[index].1.clone()
            }
            wrapper @ 4..7 => ["L", "K", "O"][wrapper - 4].to_owned() + BASES[self.choose(BASES.len())].0,
            7 => ["LL", "LO", "KO", "KL", "OL", "OK"][self.choose(6)].to_owned() + BASES[self.choose(9)].0,
            _ => BASES[self.choose(BASES.len())].0.to_owned(),
        }
    }

    /// The type that `code` stands for in this use of a rule.
    fn resolve(&mut self, code: &str, using: &mut Use) -> String {
        let (prefix, last) = (&code[..code.len() - 1], code.chars().next_back().unwrap());
        if let Some((_, ty)) = using.variables.iter().find(|(name, _)| *name == last) {
            return prefix.to_owned() + ty;
        }
        let ty = match last {
            'X' | 'Y' => self.any_type(),
            'P' => SCALARS[self.choose(SCALARS.len())].to_owned(),
            'N' => ["I", "F"][self.choose(2)].to_owned(),
            _ => return code.to_owned(),
        };
        using.variables.push((last, ty.clone()));
        prefix.to_owned() + &ty
    }

    fn value(&mut self, wanted: &str, depth: usize) -> String {
        let ty = match self.choose(2 * MISTYPED) {
            1 => self.any_type(),
            2 => format!("O{wanted}"),
            _ => wanted.to_owned(),
        };
        let offered: Vec<_> =
            self.scope.iter().filter(|(_, its)| *its == ty).map(|(code, _)| code.clone()).collect();
        match self.choose(8) {
            choice if choice < 4 && !offered.is_empty() => offered[self.choose(offered.len())].clone(),
            choice if choice >= 3 && depth < DEEPEST => format!("({})", self.by_rule(&ty, depth)),
            choice => {
                let input = (format!("{}{}", ty.to_lowercase(), choice % 2), ty);
                if !self.inputs.contains(&input) {
                    self.inputs.push(input.clone());
                }
                input.0
            }
        }
    }

    fn by_rule(&mut self, wanted: &str, depth: usize) -> String {
        let is_value = !wanted.starts_with(['C', 'U', '_', 'Z', 'W', 'Q']);
        let fitting = RULES.iter().filter_map(|rule| {
            let (prefix, last) = rule.gives.split_at(rule.gives.len() - 1);
            let rest =
                wanted.strip_prefix(prefix).filter(|_| is_value || !prefix.is_empty() || last == wanted)?;
            let fits = match last {
                "X" => true,
                "P" => SCALARS.contains(&rest),
                "N" => matches!(rest, "I" | "F"),
                _ => rest == last,
            };
            fits.then(|| (rule, (last.chars().next().unwrap(), rest.to_owned())))
        });
        let mut fitting: Vec<_> = fitting.collect();
        let index = if depth > DEEPEST { 0 } else { self.choose(fitting.len()) };
        let (rule, variable) = fitting.swap_remove(index);
        self.project.may_overflow |= rule.may_overflow;
        self.expand(rule.text, Use { variables: vec![variable], ..Use::default() }, depth + 1)
    }

    fn expand(&mut self, mut rest: &str, mut using: Use, depth: usize) -> String {
        let (mut out, outer) = (String::new(), self.scope.len());
        while let Some(c) = rest.chars().next() {
            rest = &rest[c.len_utf8()..];
            match c {
                '«' => self.scope.append(&mut using.pending),
                '»' => self.scope.truncate(outer),
                '^' => out += &self.scope.last().unwrap().0,
                '$' => out += &self.placeholder(&mut rest, &mut using, depth),
                _ => out.push(c),
            }
        }
        out
    }

    fn placeholder(&mut self, rest: &mut &str, using: &mut Use, depth: usize) -> String {
        let is_silent = rest.strip_prefix('-').inspect(|after| *rest = after).is_some();
        let mut take_type = |this: &mut Self, rest: &mut &str, skipped: usize| {
            let (code, after) = code(&rest[skipped..]);
            *rest = after;
            this.resolve(code, using)
        };
        let text = if rest.starts_with('\'') {
            written(&take_type(self, rest, 1))
        } else if rest.starts_with('>') {
            self.names += 1;
            format!("v{}", self.choose(4).checked_sub(3).map_or(self.names, |_| 1))
        } else if let Some(after) = rest.strip_prefix('#') {
            *rest = after;
            let template = self.by_rule("_", depth);
            self.project.files.push(template);
            format!("'{}'", self.project.files.len() - 1)
        } else {
            match take_type(self, rest, 0) {
                ty if ty.starts_with(['C', 'U', '_', 'W', 'Q']) => self.by_rule(&ty, depth),
                ty => self.value(&ty, depth),
            }
        };
        if rest.starts_with('>') {
            let ty = take_type(self, rest, 1);
            using.pending.push((text.clone(), ty));
        }
        if is_silent { String::new() } else { text }
    }
}
