//! What kind of machine this is, by the names that UCX gives it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

const UNKNOWN: &str = "unknown";
/// Its family's number.
pub const ZEN_5: u32 = 0x1a;

/// Each name, with its x86 family and model numbers.
const X86_MODELS: &[(&str, u32, &[RangeInclusive<u32>])] = &[
    ("Nehalem", 6, &[0x1a..=0x1a, 0x1e..=0x1f, 0x2e..=0x2e]),
    ("Westmere", 6, &[0x25..=0x25, 0x2c..=0x2c, 0x2f..=0x2f]),
    ("SandyBridge", 6, &[0x2a..=0x2a, 0x2d..=0x2d]),
    ("IvyBridge", 6, &[0x3a..=0x3a, 0x3e..=0x3e]),
    ("Haswell", 6, &[0x3c..=0x3c, 0x3f..=0x3f, 0x45..=0x46]),
    ("Broadwell", 6, &[0x3d..=0x3d, 0x47..=0x47, 0x4f..=0x4f, 0x56..=0x56]),
    ("Skylake", 6, &[0x4e..=0x4e, 0x55..=0x55, 0x5e..=0x5e]),
    ("Icelake", 6, &[0x6a..=0x6a, 0x6c..=0x6c, 0x7e..=0x7e]),
    ("Emerald Rapids", 6, &[0xcf..=0xcf]),
    ("Naples", 0x17, &[0x29..=0x29]),
    ("Rome", 0x17, &[0x31..=0x31]),
    ("Milan", 0x19, &[0x00..=0x01]),
    ("Genoa", 0x19, &[0x11..=0x11, 0x90..=0x90]),
    ("Turin", 0x1a, &[0x00..=0x2f, 0x40..=0x4f, 0x60..=0x7f]),
];

/// The facts that a section of `ucx.conf` can depend on.
#[derive(Debug)]
pub struct Machine {
    vendor: &'static str,
    model: &'static str,
    product: String,
}

impl Machine {
    /// What the facts are called, in `ucx.conf` and by `ucx_info -s`.
    pub const LABELS: [&str; 3] = ["CPU vendor", "CPU model", "Product name"];

    /// This machine. A fact that cannot be found is `unknown`.
    pub fn detect() -> Self {
        let (vendor, model) = identify(&first_processor());
        let product = std::fs::read_to_string("/sys/devices/virtual/dmi/id/product_name");
        Self { vendor, model, product: product.as_deref().map_or(UNKNOWN, str::trim).into() }
    }

    /// The facts, in the order of their labels.
    pub fn facts(&self) -> [&str; 3] {
        [self.vendor, self.model, &self.product]
    }
}

/// `None` for a processor of another vendor. Only the first call reads a file.
#[inline]
pub fn amd_family() -> Option<u32> {
    static FAMILY: LazyLock<Option<u32>> = LazyLock::new(|| amd_family_in(&first_processor()));
    *FAMILY
}

fn amd_family_in(cpuinfo: &str) -> Option<u32> {
    field(cpuinfo, "cpu family").parse().ok().filter(|_| identify(cpuinfo).0 == "AMD")
}

/// Whether `memmove` uses x86's string instruction.
#[inline]
pub fn has_quick_string_move() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("ermsb");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Only the first paragraph of `/proc/cpuinfo`, because the whole is slow to read on a large host.
fn first_processor() -> String {
    let Ok(file) = File::open("/proc/cpuinfo") else { return String::new() };
    let lines = BufReader::new(file).lines().map_while(Result::ok);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n")
}

fn field<'a>(cpuinfo: &'a str, name: &str) -> &'a str {
    let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map_or("", |(_, value)| value.trim())
}

/// The vendor and the model.
fn identify(cpuinfo: &str) -> (&'static str, &'static str) {
    let field = |name| field(cpuinfo, name);
    let number = |name| field(name).parse().unwrap_or(u32::MAX);
    match field("vendor_id") {
        "GenuineIntel" => ("Intel", x86_model(number("cpu family"), number("model"))),
        "AuthenticAMD" => ("AMD", x86_model(number("cpu family"), number("model"))),
        "CentaurHauls" | "Shanghai" => ("Zhaoxin", zhaoxin_model(number("cpu family"), number("model"))),
        _ => identify_arm(field("CPU implementer"), field("CPU part")),
    }
}

fn x86_model(family: u32, model: u32) -> &'static str {
    let found = X86_MODELS
        .iter()
        .find(|(_, known, models)| *known == family && models.iter().any(|range| range.contains(&model)));
    found.map_or(UNKNOWN, |(name, ..)| name)
}

fn zhaoxin_model(family: u32, model: u32) -> &'static str {
    match (family, model) {
        (6, 0x0f) => "Zhangjiang",
        (7, 0x1b) => "Wudaokou",
        (7, 0x3b) => "Lujiazui",
        _ => UNKNOWN,
    }
}

fn identify_arm(implementer: &str, part: &str) -> (&'static str, &'static str) {
    let vendor = match implementer {
        "" => return (UNKNOWN, UNKNOWN),
        // Grace has Arm's own cores, so UCX calls all of those Nvidia's.
        "0x41" | "0x4e" => "Nvidia",
        "0x46" => "Fujitsu ARM",
        _ => "Generic ARM",
    };
    let model = match (vendor, part) {
        ("Nvidia", "0xd4f") => "Grace",
        ("Nvidia", "0x010") => "Vera",
        ("Fujitsu ARM", "0x001") => "FUJITSU-A64FX",
        ("Fujitsu ARM", "0x003") => "FUJITSU-MONAKA",
        _ => "ARM 64-bit",
    };
    (vendor, model)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_amds_processors_have_an_amd_family() {
        assert_eq!(amd_family_in("vendor_id\t: AuthenticAMD\ncpu family\t: 26"), Some(ZEN_5));
        assert_eq!(amd_family_in("vendor_id\t: GenuineIntel\ncpu family\t: 6"), None);
    }

    #[test]
    fn processors_get_the_names_that_ucx_gives_them() {
        for (cpuinfo, names) in [
            ("vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel name\t: x\nmodel\t\t: 1", ("AMD", "Milan")),
            ("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 85", ("Intel", "Skylake")),
            ("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 1", ("Intel", "unknown")),
            ("CPU implementer\t: 0x41\nCPU part\t: 0xd4f", ("Nvidia", "Grace")),
            ("", ("unknown", "unknown")),
        ] {
            assert_eq!(identify(cpuinfo), names);
        }
    }
}
