//! Our headers beside those of Debian's libucx-dev, and beside our own libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::harness::{Run, prefix};
use crate::{PEER_HEADERS, has_peer_headers, libraries};

/// UCX itself has raised these from release to release. The library goes by the release that a client was built for.
const RAISED: [&str; 4] =
    ["UCP_API_MINOR", "UCP_API_VERSION", "UCS_MEMORY_TYPE_LAST", "UCS_MEMORY_TYPE_UNKNOWN"];

fn our_headers() -> PathBuf {
    prefix().join("ucp/include")
}

/// `UCP_PEER_HEADERS` names those of another release.
fn peer_headers() -> Option<PathBuf> {
    std::env::var_os("UCP_PEER_HEADERS")
        .map(PathBuf::from)
        .or_else(|| has_peer_headers().then(|| PEER_HEADERS.into()))
}

fn with_header(compiler: &str, headers: &Path) -> Run {
    Run::new(compiler).arg("-I").arg(headers).args(["-include", "ucp/api/ucp.h"])
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

fn is_ours(name: &str) -> bool {
    ["ucp_", "ucs_", "UCP_", "UCS_"].iter().any(|start| name.starts_with(start))
}

/// The statements of `text` that stand outside all braces.
fn statements(text: &str) -> Vec<&str> {
    let (mut depth, mut start, mut found) = (0, 0, Vec::new());
    for (at, letter) in text.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        let ends_function = letter == '}' && text[start..].trim_start().starts_with("static");
        if depth == 0 && (letter == ';' || ends_function) {
            found.push(text[start..at].trim());
            start = at + 1;
        }
    }
    found
}

fn member_name(member: &str) -> &str {
    let after_body = member.rsplit('}').next().unwrap();
    match after_body.split_once("(*") {
        Some((_, pointer)) => words(pointer).next().unwrap(),
        None => words(after_body.split('[').next().unwrap()).next_back().unwrap(),
    }
}

/// What a set of headers declares.
#[derive(Default)]
struct Declarations {
    /// Expressions for numbers: constants, and the offsets and sizes of members.
    numbers: BTreeSet<String>,
    /// The expression for the size of each type with a body, and how many members it has.
    sizes: BTreeMap<String, usize>,
    /// Functions and the types of callbacks, by name.
    prototypes: BTreeMap<String, String>,
}

impl Declarations {
    fn of(headers: &Path) -> Self {
        let preprocess = |flag| {
            with_header("cc", headers).args(["-E", flag, "-xc", "/dev/null"]).finish().expect_status(0).stdout
        };
        let mut found = Self::default();
        for line in preprocess("-dM").lines() {
            if let [_, name, value] = line.splitn(3, ' ').collect::<Vec<_>>()[..]
                && is_ours(name)
                && !name.contains('(')
                && !value.is_empty()
                && !value.contains("__attribute__")
            {
                found.numbers.insert(name.into());
            }
        }
        statements(&preprocess("-P")).into_iter().for_each(|statement| found.add(statement));
        found
    }

    fn add(&mut self, statement: &str) {
        let Some(((head, _), (_, tail))) = statement.split_once('{').zip(statement.rsplit_once('}')) else {
            let Some((before, after)) = statement.split_once('(') else { return };
            let name = if after.starts_with('*') { words(after).next() } else { words(before).next_back() };
            self.prototypes.extend(
                name.filter(|name| is_ours(name) && !before.contains("static"))
                    .map(|name| (name.into(), statement.into())),
            );
            return;
        };
        let body = &statement[head.len() + 1..statement.len() - tail.len() - 1];
        let is_enum = words(head).any(|word| word == "enum");
        if is_enum {
            self.numbers.extend(words(body).filter(|word| is_ours(word)).map(String::from));
        }
        // Of the two names of a structure, one set of headers may use only the tag where it has the body.
        let tagged =
            words(head).next_back().filter(|tag| is_ours(tag) && !is_enum).map(|tag| format!("struct {tag}"));
        let Some(name) = tagged.or_else(|| words(tail).find(|name| is_ours(name)).map(String::from)) else {
            return;
        };
        let members = statements(body);
        self.sizes.insert(format!("sizeof({name})"), members.len());
        for member in members.into_iter().map(member_name) {
            self.numbers
                .extend([format!("offsetof({name}, {member})"), format!("sizeof((({name} *)0)->{member})")]);
        }
    }
}

fn evaluate(headers: &Path, name: &str, expressions: &[&String]) -> Vec<i64> {
    let (source, program) = (prefix().with_file_name(format!("{name}.c")), prefix().with_file_name(name));
    let lines =
        expressions.iter().map(|expression| format!("printf(\"%lld\\n\", (long long)({expression}));\n"));
    std::fs::write(&source, format!("int main(void) {{\n{}}}\n", String::from_iter(lines))).unwrap();
    with_header("cc", headers).arg(source).arg("-o").arg(&program).finish().expect_status(0);
    Run::new(program).finish().expect_status(0).stdout.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn offsets_and_constants_are_the_same_as_in_ucx() {
    let Some(peer) = peer_headers() else { return };
    let (ours, theirs) = (Declarations::of(&our_headers()), Declarations::of(&peer));
    // A structure may have gained members at its end.
    let is_same = |size: &&String| ours.sizes.get(*size) == theirs.sizes.get(*size);
    let shared =
        Vec::from_iter(ours.numbers.intersection(&theirs.numbers).chain(ours.sizes.keys().filter(is_same)));
    assert!(shared.len() > 450, "only {} were found", shared.len());
    let is_missing = |name: &&String| name.to_lowercase().contains("ucp_") && !ours.numbers.contains(*name);
    let missing = Vec::from_iter(theirs.numbers.iter().filter(is_missing));
    // Later releases have types for what is not supported.
    assert!(missing.is_empty() || peer != Path::new(PEER_HEADERS), "{missing:?}");
    println!("not declared here: {missing:?}");

    let values = evaluate(&our_headers(), "our-numbers", &shared).into_iter().zip(evaluate(
        &peer,
        "their-numbers",
        &shared,
    ));
    for (expression, (here, there)) in shared.iter().zip(values) {
        assert!(
            here == there || (RAISED.contains(&&***expression) && here > there),
            "{expression}: {here}, not {there}"
        );
    }
    println!("{} numbers were compared", shared.len());
}

#[test]
fn every_call_of_ucp_is_declared_with_the_same_type() {
    let Some(peer) = peer_headers() else { return };
    let (ours, theirs) = (Declarations::of(&our_headers()), Declarations::of(&peer));
    assert!(theirs.prototypes.len() > 100);
    // A second declaration is an error unless it agrees with the first.
    let again = theirs
        .prototypes
        .keys()
        .map(|name| ours.prototypes.get(name).unwrap_or_else(|| panic!("{name} is missing")));
    let source = prefix().with_file_name("declared-again.c");
    std::fs::write(&source, String::from_iter(again.map(|prototype| format!("{prototype};\n")))).unwrap();
    with_header("cc", &peer).args(["-Werror", "-fsyntax-only"]).arg(source).finish().expect_status(0);
}

#[test]
fn the_libraries_export_what_is_declared_and_nothing_else() {
    let declared = Declarations::of(&our_headers()).prototypes.into_iter();
    let is_call =
        |(name, prototype): &(String, String)| name.starts_with("ucp_") && !prototype.starts_with("typedef");
    let declared = BTreeSet::from_iter(declared.filter(is_call).map(|(name, _)| name));
    for (library, table) in [("libucp.so.0", "--dynamic"), ("libucp.a", "--extern-only")] {
        let listing = Run::new("nm")
            .args([table, "--defined-only"])
            .arg(libraries().join(library))
            .finish()
            .expect_status(0);
        let exported = listing.stdout.lines().filter_map(|line| line.split(' ').nth(2)).map(String::from);
        assert_eq!(BTreeSet::from_iter(exported), declared);
    }
}

#[test]
fn they_compile_strictly_as_c_and_as_cpp() {
    for (compiler, language) in [("cc", ["-xc", "-std=c99"]), ("c++", ["-xc++", "-std=c++11"])] {
        let strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "/dev/null"];
        with_header(compiler, &our_headers()).args(language).args(strict).finish().expect_status(0);
    }
}
