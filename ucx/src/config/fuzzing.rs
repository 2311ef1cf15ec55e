//! Arbitrary bytes as `ucx.conf`, and as the value of every variable.

use super::Config;
use super::sources::Sources;
use super::table::Table;

/// What is printed must be read back as the same.
fn check_printing(config: &Config) {
    let mut again = Config::default();
    for ((variable, default), index) in config.variables().iter().zip(again.variables()).zip(0..) {
        if variable.value != default.value {
            again.assign(variable.name, &variable.value).unwrap();
            assert_eq!(again.variables()[index].value, variable.value);
        }
    }
}

pub fn run(input: &[u8]) {
    // The search for what a name may have meant is slow, so only short files have it.
    let mut defaults = Config::default();
    defaults.set("UCX_WARN_UNUSED_ENV_VARS", if input.len() < 16 { "y" } else { "n" }).unwrap();
    match Sources::of_one_file(input).and_then(|sources| defaults.with(&sources)) {
        Ok(config) => check_printing(&config),
        Err(error) => assert!(error.to_string().starts_with("ucx.conf:"), "{error}"),
    }
    let Some((&index, text)) = input.split_first() else { return };
    let (mut config, name) = (Config::default(), Config::NAMES[usize::from(index) % Config::NAMES.len()][0]);
    match config.set(name, &String::from_utf8_lossy(text)) {
        Ok(()) => check_printing(&config),
        Err(error) => assert!(error.to_string().contains(name), "{error}"),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let file = "\u{feff}# all\r\nexport UCX_RNDV_THRESH=\"intra:16k,inter:1M\" ; why\n[x]\nCPU model = *\nUCX_TLS: ^tcp,ud:aux";
    let value =
        |(variable, index): (super::table::Variable, u8)| [&[index], variable.default.as_bytes()].concat();
    let values = Config::default().variables().into_iter().zip(0..).map(value);
    values.chain([file.into(), file.encode_utf16().flat_map(u16::to_le_bytes).collect()]).collect()
}
