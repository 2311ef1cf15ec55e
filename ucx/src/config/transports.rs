//! The value of `UCX_TLS`.

use std::fmt::{self, Display};

use super::table::Value;
use super::values::NameList;

/// Names that UCX knows and this crate does not provide. Listing one is not a mistake.
#[rustfmt::skip]
const NOT_PROVIDED: &[&str] = &[
    "cma", "knem", "xpmem",
    "ib", "rc", "rc_v", "rc_x", "rc_verbs", "rc_mlx5", "ud", "ud_v", "ud_x", "ud_verbs", "ud_mlx5",
    "dc", "dc_x", "dc_mlx5", "gga", "gga_mlx5", "srd", "rdmacm", "sockcm",
    "ugni", "ugni_rdma", "ugni_udt", "ugni_smsg",
    "cuda", "cuda_copy", "cuda_ipc", "gdr_copy", "rocm", "rocm_copy", "rocm_ipc", "rocm_gdr",
    "ze", "ze_copy", "ze_ipc",
];

/// Each stands for all of UCX's shared-memory transports.
const SHARED_MEMORY_ALIASES: [&str; 3] = ["shm", "sm", "mm"];

/// The one shared-memory transport here stands in for both, so it runs unless both are left out.
const SHARED_MEMORY_NAMES: [&str; 2] = ["posix", "sysv"];

/// The transports that a context may use.
#[derive(Clone, Debug)]
pub struct Transports(NameList);

impl Transports {
    pub fn same_worker(&self) -> bool {
        self.0.allows("self")
    }

    pub fn shared_memory(&self) -> bool {
        SHARED_MEMORY_NAMES.into_iter().any(|name| {
            self.0.allows_matching(|listed| listed == name || SHARED_MEMORY_ALIASES.contains(&listed))
        })
    }

    pub fn tcp(&self) -> bool {
        self.0.allows("tcp")
    }
}

impl Value for Transports {
    fn parse(text: &str) -> Result<Self, String> {
        // UCX's backslash switches aliases off, and no name here is both an alias and a transport.
        let list = NameList::parse(&text.to_ascii_lowercase().replace('\\', ""))?;
        let known =
            [&["self", "tcp"][..], &SHARED_MEMORY_ALIASES, &SHARED_MEMORY_NAMES, NOT_PROVIDED].concat();
        let is_known = |name: &str| known.contains(&name.strip_suffix(":aux").unwrap_or(name));
        if let Some(unknown) = list.names.iter().find(|name| !is_known(name)) {
            return Err(format!("all, or a list of self, shm and tcp; there is no transport {unknown:?}"));
        }
        let transports = Self(list);
        if !(transports.same_worker() || transports.shared_memory() || transports.tcp()) {
            return Err("a list that leaves one of self, shm and tcp: no other transport is provided".into());
        }
        Ok(transports)
    }
}

impl Display for Transports {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
