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
    match Sources::of_one_file(input).and_then(|sources| Config::default().with(&sources)) {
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
