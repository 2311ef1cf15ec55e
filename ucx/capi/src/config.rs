//! `ucp_config_*`.

use std::ffi::c_uint;
use std::fmt::Write;
use std::path::Path;

use ucx::Config;
use ucx::internal::{Table, is_ignored_name};

use crate::abi::{Out, Text};
use crate::report::Stream;
use crate::status::{Result, Status, status};

const PRINT_VALUES: c_uint = 1 << 0;
const PRINT_TITLE: c_uint = 1 << 1;
const PRINT_HELP: c_uint = 1 << 2;
const DEFAULTS_AS_COMMENTS: c_uint = 1 << 4;

pub fn read(prefix: Option<&str>, file: Option<&str>) -> Result<Config> {
    let mut config = Config::default();
    // Clients count on UCX keeping any amount, and have no way to hear that a sender is held back.
    config.set("UCX_UNEXPECTED_LIMIT", "inf")?;
    Ok(config.with_more_sources(file.map(Path::new), prefix)?)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_read(prefix: Text, file: Text, config: Out<Box<Config>>) -> Status {
    status(|| read(prefix.get().as_deref(), file.get().as_deref()).map(|read| config.set(Box::new(read))))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_release(_config: Option<Box<Config>>) {}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_modify(config: &mut Config, name: Text, value: Text) -> Status {
    status(|| {
        let (name, value) =
            name.get().zip(value.get()).ok_or_else(|| invalid!("a name or a value is NULL"))?;
        let name = format!("UCX_{name}");
        let is_ours = Config::NAMES.iter().any(|names| names.contains(&&*name));
        if is_ours || !is_ignored_name(&name) {
            config.set(&name, &value)?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_config_print(config: &Config, stream: Stream, title: Text, flags: c_uint) {
    let mut text = String::new();
    if flags & PRINT_TITLE != 0 {
        _ = writeln!(text, "#\n# {}\n#\n", title.get().unwrap_or_default());
    }
    for variable in config.variables().iter().filter(|_| flags & PRINT_VALUES != 0) {
        if flags & PRINT_HELP != 0 {
            text.extend(variable.help.lines().map(|line| format!("#{line}\n")));
        }
        let is_comment = flags & DEFAULTS_AS_COMMENTS != 0 && variable.value == variable.default;
        _ = writeln!(text, "{}{}={}", if is_comment { "# " } else { "" }, variable.name, variable.value);
    }
    stream.print(&text);
}
