//! From a section's text to its [`Code`]. Nothing else reads a shader's text.

use minijinja::{Value, value::ValueKind};

use super::{
    Code, Feature, Form, SharedArray, Token, Width,
    code::{Import, Port},
    template,
};
use crate::error::{Result, bail, ensure, error};

const HEADERS: [(&str, Form); 4] = [
    ("#formula ", Form::Formula),
    ("#permutation ", Form::Permutation),
    ("#elementwise ", Form::Elementwise),
    ("#kernel ", Form::Kernel),
];
const ELEMENTS: [(&str, usize); 6] = [("f16", 2), ("f32", 4), ("u32", 4), ("i32", 4), ("vec2f", 8), ("vec4f", 16)];

/// A header's form, and the rest of its line.
fn header(line: &str) -> Option<(Form, &str)> {
    HEADERS.into_iter().find_map(|(keyword, form)| Some((form, line.strip_prefix(keyword)?)))
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with("//")
}

fn is_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The comments that introduce a section, and its template from the header on.
fn cut(source: &str, entry: &str) -> Result<(String, String)> {
    let lines: Vec<&str> = source.trim_start_matches('\u{feff}').lines().collect();
    let is_wanted = |line: &&str| header(line).is_some_and(|(_, rest)| rest.split('(').next() == Some(entry));
    let first = lines.iter().position(is_wanted).ok_or_else(|| error!(Usage, "its source has no such section"))?;
    let comment_above =
        |header: usize| header - lines[..header].iter().rev().take_while(|line| is_comment(line)).count();
    let next = (first + 1..lines.len()).find(|&line| header(lines[line]).is_some());
    let opening = lines[..comment_above(first)].iter().take_while(|line| is_comment(line));
    let preface = opening.chain(&lines[comment_above(first)..first]).flat_map(|line| [line, "\n"]).collect();
    Ok((preface, lines[first..next.map_or(lines.len(), comment_above)].join("\n")))
}

/// A section with its ports, and as yet no body.
fn signature(line: &str, preface: String) -> Result<Code> {
    let parts = header(line).and_then(|(form, rest)| Some((form, rest.split_once('(')?)));
    let Some((form, name, (inputs, outputs))) =
        parts.and_then(|(form, (name, rest))| Some((form, name, rest.split_once(')')?)))
    else {
        bail!(Usage, "its header is not of the form `#formula name(a, b)`")
    };
    let names = |list| str::split(list, [',', ' ']).filter(|name| !name.is_empty());
    let port = |name: &str| Port {
        name: name.trim_start_matches(['*', '&']).to_owned(),
        repeated: name.starts_with('*'),
        updated: name.starts_with('&'),
    };
    let code = Code {
        name: name.to_owned(),
        preface,
        form,
        inputs: names(inputs).map(port).collect(),
        outputs: match form {
            Form::Formula | Form::Permutation => vec![String::from("result")],
            Form::Elementwise | Form::Kernel => names(outputs).filter(|&word| word != "->").map(String::from).collect(),
        },
        body: Vec::new(),
        constants: Default::default(),
        imports: Vec::new(),
        features: Default::default(),
        arrays: Default::default(),
    };
    for (place, port) in code.inputs.iter().enumerate() {
        ensure!(code.input(&port.name) == Some(place), Usage, "it has two inputs called `{}`", port.name);
    }
    ensure!(!code.is_formula() || code.updated().is_empty(), Usage, "a formula cannot change an input");
    ensure!(form != Form::Permutation || code.inputs.len() == 1, Usage, "a permutation has one input");
    Ok(code)
}

/// A constant as WGSL. It has no suffix, so it takes the type of whatever it meets.
fn literal(value: &Value) -> Option<String> {
    match value.kind() {
        ValueKind::Bool => Some(value.is_true().to_string()),
        ValueKind::Number if value.is_integer() => Some(value.to_string()),
        ValueKind::Number => f64::try_from(value.clone()).ok().map(|value| format!("{value:?}")),
        _ => None,
    }
}

/// Whether some code has `word` after one of these keywords.
fn declares(code: &str, keywords: &[&str], word: &str) -> bool {
    let words: Vec<&str> = code.split(|c| !is_name(c) && c != '$').filter(|word| !word.is_empty()).collect();
    words.windows(2).any(|pair| keywords.contains(&pair[0]) && pair[1] == word)
}

impl Code {
    fn input(&self, name: &str) -> Option<usize> {
        self.inputs.iter().position(|port| port.name == name)
    }

    fn import(&mut self, name: &str) -> Result<()> {
        if self.imports.iter().any(|import| import.name == name) {
            return Ok(());
        }
        let mut text = String::new();
        for line in template::common(name)?.lines() {
            match line.strip_prefix("#import ") {
                Some(other) => self.import(other)?,
                None => text.extend([line, "\n"]),
            }
        }
        self.imports.push(Import { name: name.to_owned(), text });
        Ok(())
    }

    fn directive(&mut self, line: &str) -> Result<()> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["#import", name] => self.import(name)?,
            ["#enable", "f16"] => self.features.extend([Feature::F16]),
            ["#enable", "wgpu_cooperative_matrix"] => self.features.extend([Feature::Matrices]),
            ["#enable", "subgroups"] => self.features.extend([Feature::Subgroups]),
            ["#enable", "subgroup_sums"] => self.features.extend([Feature::Subgroups, Feature::SubgroupSums]),
            ["#shared", name, element, len] => {
                let known = ELEMENTS.into_iter().find(|&(known, _)| known == element);
                let (Some((element, element_bytes)), Ok(len)) = (known, len.parse::<u16>()) else {
                    bail!(Usage, "`{line}` is not `#shared NAME TYPE LENGTH`")
                };
                let array =
                    self.arrays.entry(name.to_owned()).or_insert(SharedArray { element, element_bytes, len: 0 });
                array.len = array.len.max(len.into());
            }
            _ => bail!(Usage, "`{line}` is no directive"),
        }
        Ok(())
    }

    /// A load or a store of the port that is called exactly this.
    fn access(&self, name: &str, width: Width) -> Option<Token> {
        let load = self.input(name).map(|input| Token::Load { input, width });
        let stored = name.strip_prefix("store_");
        let output = stored.and_then(|name| self.outputs.iter().position(|output| output == name));
        let updated = stored.and_then(|name| self.input(name)).filter(|&input| self.inputs[input].updated);
        let store = output.map(|output| Token::Store { output, width });
        load.or(store).or(updated.map(|input| Token::Update { input, width }))
    }

    /// What `$name` stands for. A port's whole name comes first, so `$x1` is the port `x1` if there is one.
    fn token(&self, name: &str) -> Token {
        let readings = [("", Width::Own), ("1", Width::One), ("4", Width::Four)];
        let access = readings.into_iter().find_map(|(suffix, width)| self.access(name.strip_suffix(suffix)?, width));
        access.unwrap_or_else(|| match name {
            "V" => Token::Vector,
            "end_tally" => Token::EndTally,
            _ => Token::Own(name.to_owned()),
        })
    }

    /// Adds a line of WGSL. `own_index` says whether `i` is the shader's own element wherever it stands.
    fn add_line(&mut self, line: &str, own_index: bool) {
        let (code, comment) = line.split_at(line.find("//").unwrap_or(line.len()));
        let mut pieces = code.split('$');
        self.body.extend(pieces.next().map(|text| Token::Text(text.to_owned())));
        for piece in pieces {
            let (name, rest) = piece.split_at(piece.find(|c| !is_name(c)).unwrap_or(piece.len()));
            let (token, rest) = match (self.token(name), rest.strip_prefix("(i)")) {
                (Token::Load { input, width: Width::Own }, Some(rest)) if own_index => (Token::Element { input }, rest),
                (token, _) => (token, rest),
            };
            self.body.extend([token, Token::Text(rest.to_owned())]);
        }
        self.body.push(Token::Text(comment.replace('$', "") + "\n"));
    }
}

/// The section of `source` that is called `entry`.
pub(super) fn section(source: &str, entry: &str, constants: &Value) -> Result<Code> {
    let (preface, template) = cut(source, entry)?;
    let text = template::render(entry, &template, constants)?;
    let mut lines = text.lines().filter(|line| !line.trim().is_empty());
    let mut code = signature(lines.next().unwrap_or_default(), preface)?;
    let own_index =
        matches!(code.form, Form::Formula | Form::Elementwise) && !declares(&text, &["let", "var", "const"], "i");
    for line in lines {
        if line.starts_with('#') {
            code.directive(line)?;
        } else {
            code.add_line(line, own_index);
        }
    }
    for token in &code.body {
        if let Token::Own(name) = token
            && *name == name.to_uppercase()
            && !code.constants.contains_key(name)
            && !declares(&text, &["const", "alias", "struct", "fn"], &format!("${name}"))
        {
            let value = constants.get_attr(&name.to_lowercase()).ok();
            let missing = || error!(Usage, "`${name}` needs a number or a bool called `{}`", name.to_lowercase());
            code.constants.insert(name.clone(), value.as_ref().and_then(literal).ok_or_else(missing)?);
        }
    }
    Ok(code)
}

#[cfg(test)]
mod tests {
    use minijinja::context;

    use super::*;

    fn parsed(source: &str) -> Result<Code> {
        section(source, "f", &context! { len => 7, gain => 2.0, wide => true })
    }

    fn accesses(source: &str) -> Vec<Token> {
        parsed(source).unwrap().body.into_iter().filter(|token| !matches!(token, Token::Text(_))).collect()
    }

    #[test]
    fn a_port_whose_name_ends_in_a_width_is_still_that_port() {
        let [own, narrow] = [Width::Own, Width::One].map(|width| Token::Load { input: 1, width });
        let found = accesses("#formula f(x, x1)\n return $x1(i) + $x1(0u) + $x11(0u) + $x4(0u).x; // $x(0u)");
        assert_eq!(found, [Token::Element { input: 1 }, own, narrow, Token::Load { input: 0, width: Width::Four }]);
        let stores = accesses("#elementwise f() -> y, y4\n $store_y4(i, 0.0);");
        assert_eq!(stores, [Token::Store { output: 1, width: Width::Own }]);
    }

    #[test]
    fn a_formula_follows_an_input_only_at_its_own_index() {
        let follows = |body: &str| parsed(&format!("#formula f(x)\n{body}")).unwrap().follows(0);
        assert!(follows("return $x(i) * $x(i); // not $x(i + 1u)"));
        assert!(!follows("return $x(i) - $x(i + 1u);"));
        assert!(!follows("var sum = 0.0; for (var i = 0u; i < 4u; i++) { sum += $x(i); } return sum;"));
    }

    #[test]
    fn capitals_name_the_constants_that_the_shader_does_not_declare() {
        let code = parsed("#formula f()\n const $LEN = 3u;\n return select(0.0, $GAIN, $WIDE) * f32($LEN);").unwrap();
        assert_eq!(
            code.constants,
            [("GAIN", "2.0"), ("WIDE", "true")].map(|(name, value)| (name.into(), value.into())).into()
        );
    }

    #[test]
    fn a_mistake_is_an_error_that_names_it() {
        for (source, message) in [
            ("#formula g(x)", "no such section"),
            ("#formula f(x", "header"),
            ("#formula f(x, x)", "two inputs"),
            ("#formula f(&x)", "cannot change"),
            ("#formula f(x)\n{{ missing }}", "undefined"),
            ("#formula f(x)\n#import nothing", "no `nothing`"),
            ("#kernel f(x)\n#shared floats f32 many", "#shared NAME"),
        ] {
            assert!(parsed(source).unwrap_err().to_string().contains(message), "{source}");
        }
    }
}
