//! Names that nobody knows, and what may have been meant.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::sync::{Mutex, PoisonError};

use super::ignored;
use super::sources::Sources;
use super::table::Value;
use super::values::Flag;
use crate::sys::cpu::Machine;

/// A name that needs more edits than this is not worth suggesting.
const MAX_EDITS: usize = 3;

/// The names that this process has been warned of.
static REPORTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// The value of `UCX_WARN_UNUSED_ENV_VARS`, with what it found. Setting it again forgets the findings.
#[derive(Clone, Debug)]
pub struct Misspellings {
    wanted: Flag,
    /// Each name with its warning.
    found: Vec<(String, String)>,
}

impl Misspellings {
    pub fn look_in(&mut self, sources: &Sources, known: &[&str]) {
        let is_known = |name: &str| known.contains(&name) || ignored::contains(name);
        self.found = sources
            .all()
            .filter(|setting| self.wanted.0 && !is_known(&setting.name))
            .map(|setting| {
                let advice = describe(&setting.name, known);
                let warning = format!("{advice} (UCX_WARN_UNUSED_ENV_VARS=n hides this)");
                (setting.name.clone(), setting.locate(warning))
            })
            .collect();
    }

    /// The warnings for names that this process has not been warned of.
    pub fn take(&self) -> Vec<String> {
        let mut reported = REPORTED.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = self.found.iter().filter(|(name, _)| reported.insert(name.clone()));
        fresh.map(|(_, warning)| warning.clone()).collect()
    }
}

impl Value for Misspellings {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self { wanted: Flag::parse(text)?, found: Vec::new() })
    }

    fn syntax() -> String {
        Flag::syntax()
    }
}

impl Display for Misspellings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.wanted.fmt(out)
    }
}

/// Says what is wrong with `name`, which is not among the `known`.
pub fn describe(name: &str, known: &[&str]) -> String {
    if ignored::contains(name) {
        return format!("{name} has no meaning here; ucx_info -c lists the variables");
    }
    let advice = match nearest(name, known) {
        Some(meant) => format!("did you mean {meant}?"),
        None => "ucx_info -c lists those there are".into(),
    };
    format!("there is no variable {}; {advice}", name.escape_debug())
}

/// Of two names that are as near, one that means something here wins.
fn nearest(name: &str, known: &[&str]) -> Option<String> {
    let stem = |name: &str| name.to_ascii_uppercase().trim_start_matches("UCX_").to_owned();
    let typed = stem(name);
    // Any two short names are only a few edits apart.
    let allowed = typed.len().div_ceil(3).min(MAX_EDITS);
    let candidates = known.iter().chain(&Machine::LABELS).map(|&name| name.into()).chain(ignored::names());
    candidates
        .map(|candidate| (strsim::osa_distance(&typed, &stem(&candidate)), candidate))
        .filter(|(edits, _)| *edits <= allowed)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}
