//! Lists of hosts, in the forms of Open MPI, MPICH, GASNet and the batch systems.

use std::fmt;
use std::net::IpAddr;

/// More than any cluster has. A fuzzer would spend its time on making that many.
pub const MAX_NAMES: usize = if cfg!(fuzzing) { 1 << 8 } else { 1 << 20 };
/// The longest name that DNS has.
const MAX_NAME_LEN: usize = 255;
/// They mean something only to other launchers.
const IGNORED_KEYS: [&str; 8] =
    ["ifhn", "binding", "boards", "sockets", "cores", "sockets_per_board", "cores_per_socket", "slot"];
const FORMS: &str = "NAME, NAME:COUNT or NAME slots=COUNT";

/// Where to log in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Host {
    pub name: String,
    pub user: Option<String>,
    pub port: Option<u16>,
}

impl Host {
    /// Whether ranks can be started there without logging in. That is all that this decides.
    pub fn is_called(&self, own_name: &str) -> bool {
        let same = |a: &str, b: &str| a.split('.').next().is_some_and(|short| short.eq_ignore_ascii_case(b));
        let is_own = |own: &str| {
            own.eq_ignore_ascii_case(&self.name) || same(own, &self.name) || same(&self.name, own)
        };
        (self.user.is_none() && self.port.is_none())
            && self
                .name
                .parse()
                .map_or_else(|_| is_own(own_name) || is_own("localhost"), |ip: IpAddr| ip.is_loopback())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.user.iter().try_for_each(|user| write!(out, "{user}@"))?;
        out.write_str(&self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub host: Host,
    pub slots: Option<u32>,
    pub max_slots: Option<u32>,
}

/// Splits at white space and at `separators`, but not within brackets.
fn words<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    let mut in_brackets = false;
    let is_gap = move |c: char| {
        in_brackets = (in_brackets || c == '[') && c != ']';
        !in_brackets && (c.is_whitespace() || separators.contains(&c))
    };
    text.split(is_gap)
        .map(|word| word.trim_matches(['"', '\'', '“', '”', '‘', '’']))
        .filter(|word| !word.is_empty())
}

/// The names that a pattern such as `node[01-03,07]` stands for, unless they have more than `room` bytes.
fn expand(pattern: &str, room: usize) -> Option<Vec<String>> {
    let Some((before, rest)) = pattern.split_once('[') else {
        return (pattern.len() <= room).then(|| vec![pattern.into()]);
    };
    let (ranges, after) = rest.split_once(']')?;
    let widest = ranges.split([',', '-']).map(str::len).max()?.max(1);
    let (endings, mut names) = (expand(after, room.checked_sub(before.len() + widest)?)?, Vec::new());
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, numbers) = (first.len(), first.parse::<u32>().ok()?..=last.parse().ok()?);
        if numbers.is_empty()
            || names.len() + numbers.clone().count().saturating_mul(endings.len()) > MAX_NAMES
        {
            return None;
        }
        for number in numbers {
            names.extend(endings.iter().map(|ending| format!("{before}{number:0width$}{ending}")));
        }
    }
    Some(names)
}

/// A leading dash would be taken for an option of ssh.
fn is_name(text: &str, also: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || also.contains(c);
    text.len() <= MAX_NAME_LEN && text.starts_with(|c: char| c != '-') && text.chars().all(is_allowed)
}

fn count(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("{text:?} is not a count: expected a whole number"))
}

/// `[USER@]NAME[:COUNT]`, where an IPv6 address needs brackets if it has a count.
fn named(word: &str) -> Result<Vec<Entry>, String> {
    let (user, rest) = word.rsplit_once('@').map_or((None, word), |(user, rest)| (Some(user), rest));
    let is_address = |text: &str| text.split('%').next().is_some_and(|text| text.parse::<IpAddr>().is_ok());
    let (name, slots) = match rest.rsplit_once(':') {
        Some((name, slots)) if !is_address(rest) && !slots.ends_with(']') => (name, Some(count(slots)?)),
        _ => (rest, None),
    };
    let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name);
    // A number alone would be taken for an address, and is likelier a count that has lost its host.
    let is_host = |name: &String| is_name(name, "") && name.parse::<u64>().is_err();
    let names = match is_address(bare) {
        true => Some(vec![bare.to_owned()]).filter(|_| is_name(bare, ":%")),
        false => expand(name, MAX_NAME_LEN).filter(|names| names.iter().all(is_host)),
    };
    let names = names.filter(|_| user.is_none_or(|user| is_name(user, "@\\$")));
    let entry =
        |name| Entry { host: Host { name, user: user.map(Into::into), port: None }, slots, max_slots: None };
    Ok(names
        .ok_or_else(|| format!("{word:?} is not a host: expected {FORMS}"))?
        .into_iter()
        .map(entry)
        .collect())
}

fn add(entries: &mut Vec<Entry>, more: Vec<Entry>) -> Result<(), String> {
    if entries.len() + more.len() > MAX_NAMES {
        return Err(format!("there are more than {MAX_NAMES} hosts: check the ranges"));
    }
    entries.extend(more);
    Ok(())
}

/// Hosts with commas or white space between them.
pub fn parse_list(text: &str) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    words(text, &[',']).try_for_each(|word| add(&mut entries, named(word)?)).map(|()| entries)
}

fn apply(entry: &mut Entry, word: &str) -> Result<(), String> {
    let (key, value) = match word.split_once('=') {
        Some(pair) => pair,
        None if word.starts_with(|c: char| c.is_ascii_digit()) && word.parse::<IpAddr>().is_err() => {
            ("slots", word)
        }
        None => return Err(format!("{word:?} follows a host: expected one host on a line, as {FORMS}")),
    };
    match &*key.to_ascii_lowercase().replace('-', "_") {
        "slots" | "cpu" | "count" if entry.slots.is_some() => return Err("the host has two counts".into()),
        "slots" | "cpu" | "count" => entry.slots = Some(count(value)?),
        "max_slots" | "slots_max" | "max_cpu" | "cpu_max" | "max_count" | "count_max" => {
            entry.max_slots = Some(count(value)?)
        }
        "user" | "username" | "user_name" if is_name(value, "@\\$") => entry.host.user = Some(value.into()),
        "port" => entry.host.port = Some(value.parse().map_err(|_| format!("{value:?} is not a port"))?),
        key if IGNORED_KEYS.contains(&key) => {}
        _ => return Err(format!("{word:?} is not known: expected slots=, max_slots=, user= or port=")),
    }
    Ok(())
}

fn parse_line(line: &str) -> Result<Vec<Entry>, String> {
    let code = ["#", "//"].iter().fold(line, |line, mark| line.split(mark).next().unwrap_or_default());
    let mut code = code.replace(['\u{feff}', '\u{200b}', '\u{1a}'], "");
    for mark in ["=", ":"] {
        code = Vec::from_iter(code.split(mark).map(str::trim)).join(mark);
    }
    // Hydra's bindings are lists themselves.
    let code = Vec::from_iter(code.split_whitespace().filter(|word| !word.starts_with("binding="))).join(" ");
    let mut words = words(&code, &[',', ';']);
    let mut entries = words.next().map_or(Ok(Vec::new()), named)?;
    for word in words {
        entries.iter_mut().try_for_each(|entry| apply(entry, word))?;
    }
    match entries.first() {
        Some(&Entry { slots: Some(slots), max_slots: Some(most), .. }) if slots > most => {
            Err(format!("slots={slots} is more than max_slots={most}"))
        }
        _ => Ok(entries),
    }
}

/// One host on each line. Only so many `columns` of a line count.
pub fn parse_file(bytes: &[u8], columns: usize) -> Result<Vec<Entry>, String> {
    let (text, mut entries) = (ucx::internal::decode_text(bytes).replace("\r\n", "\n"), Vec::new());
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let line = Vec::from_iter(line.split_whitespace().take(columns)).join(" ");
        parse_line(&line)
            .and_then(|more| add(&mut entries, more))
            .map_err(|problem| format!("line {number}: {problem}"))?;
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn show(entries: Result<Vec<Entry>, String>) -> String {
        let show = |Entry { host, slots, max_slots }: &Entry| {
            let parts = [("*", *slots), ("<", *max_slots), (" port ", host.port.map(u32::from))];
            parts.iter().fold(host.to_string(), |text, (mark, n)| {
                n.map_or(text.clone(), |n| format!("{text}{mark}{n}"))
            })
        };
        entries.map_or_else(|problem| problem, |entries| Vec::from_iter(entries.iter().map(show)).join(","))
    }

    fn file(text: &str) -> String {
        show(parse_file(text.as_bytes(), usize::MAX))
    }

    #[test]
    fn files_are_read_as_people_type_them() {
        for text in [
            "a slots=2\nb slots=4",
            "a:2\nb:4 ifhn=b-ib binding=user:0,1\n",
            "\u{feff}# nodes\r\n\r\n  a\tSlots = 2 # small\r\nb : 4 // big\r\n\u{1a}",
            "a 2\rb\u{a0}cpu=4\r",
            "\"a\",2\n“b”;4;\n,,\n",
        ] {
            assert_eq!(file(text), "a*2,b*4", "{text:?}");
        }
        let utf16 = Vec::from_iter("\u{feff}a:2\r\n".encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(show(parse_file(&utf16, usize::MAX)), "a*2");
        assert_eq!(file("me@a max-slots=3 port=2222\nb user=you"), "me@a<3 port 2222,you@b");
        assert_eq!(
            file("fd00::1\n[fd00::2]:3\n[fd00::3]\n10.0.0.1:2"),
            "fd00::1,fd00::2*3,fd00::3,10.0.0.1*2"
        );
        assert_eq!(show(parse_file(b"a 2 all.q@a UNDEFINED\n", 2)), "a*2");
    }

    #[test]
    fn lists_take_commas_spaces_and_ranges() {
        assert_eq!(
            show(parse_list("a:2, b\tn[08-10,3]x:4,r[1-2]n[1]")),
            "a*2,b,n08x*4,n09x*4,n10x*4,n3x*4,r1n1,r2n1"
        );
    }

    #[test]
    fn a_bad_line_is_named_with_its_value() {
        for (line, expected) in [
            ("a slots=two", "\"two\" is not a count"),
            ("a:-1", "\"-1\" is not a count"),
            ("a:2 slots=3", "two counts"),
            ("a slot_count=2", "\"slot_count=2\" is not known"),
            ("10.0.0.1 node1", "one host on a line"),
            ("a slots=4 max_slots=2", "more than max_slots=2"),
            ("-v", "\"-v\" is not a host"),
            ("4", "\"4\" is not a host"),
            ("n[9-1]", "is not a host"),
            ("n[0-4000000000]", "is not a host"),
            ("n[1-1048576]", "more than 1048576 hosts"),
            (&"n[1]".repeat(100_000), "is not a host"),
            (&format!("n[{}1-999999]", "0".repeat(100_000)), "is not a host"),
        ] {
            let problem = file(&format!("good\n{line}"));
            assert!(problem.starts_with("line 2: ") && problem.contains(expected), "{problem}");
        }
    }

    #[test]
    fn this_host_is_known_with_or_without_its_domain() {
        let is_own = |name| named(name).unwrap()[0].host.is_called("n1.here");
        assert!(["N1", "n1.here", "localhost", "127.0.1.1", "::1"].into_iter().all(is_own));
        assert!(!["n1.there", "n10", "me@n1", "10.0.0.1"].into_iter().any(is_own));
    }
}
