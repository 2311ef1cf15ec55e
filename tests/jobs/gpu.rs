//! GASNet clients with segments on a GPU. `make test-gpu` and `make test-gpu-stand-in` run those that need a driver.

use crate::harness::{MAPPED, RINGS, Run, Settings, gasnet_client, gasnetrun};

const STAGED: Settings = &[("GASNET_SUPERNODE_MAXSIZE", "1"), ("UCX_TLS", "tcp,cuda_copy,rocm_copy")];

fn client(ranks: usize, class: &str) -> Run {
    let libraries = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
    gasnetrun(ranks)
        .arg(gasnet_client("kinds", "ucx-seq"))
        .arg(class)
        .with(&[("LD_LIBRARY_PATH", &libraries)])
}

fn every_pairing_works_and_mistakes_are_named(class: &str) {
    for (ranks, settings) in [(1, MAPPED), (3, MAPPED), (2, RINGS), (2, STAGED)] {
        client(ranks, class).with(settings).finish().expect_ok_from(ranks);
    }
    for call in [
        "gex_RMA_PutBlocking",
        "gex_RMA_GetNBI",
        "gex_VIS_VectorPutNBI",
        "gex_VIS_StridedGetNBI",
        "gex_AM_RequestLong",
        "gex_Coll_BroadcastNB",
    ] {
        client(1, class)
            .arg(call)
            .finish()
            .expect_message(1, &[call, &format!("is in {class} memory"), "gex_TM_Pair"]);
    }
    let atomic = format!("an atomic cannot work on {class} memory");
    client(1, class).arg("atomic").finish().expect_message(1, &["rank 0: gex_AD_OpNBI_U64: ", &atomic]);
    client(1, class)
        .arg("in-use")
        .finish()
        .expect_message(1, &["gex_MK_Destroy: segments of this kind remain (3)"]);
}

macro_rules! for_classes {
    ($($class:ident),+) => {$(
        mod $class {
            #[test]
            #[ignore = "it needs a GPU's driver"]
            fn every_pairing_works_and_mistakes_are_named() {
                super::every_pairing_works_and_mistakes_are_named(stringify!($class));
            }
        }
    )+};
}

for_classes!(cuda, rocm);

#[test]
fn a_kind_without_its_transport_is_refused() {
    let outcome = client(1, "cuda").with(&[("UCX_TLS", "self,shm")]).finish().expect_status(3);
    let words = "gex_MK_Create: cuda memory was asked for, but UCX_TLS=self,shm leaves cuda_copy out";
    assert!(outcome.stderr.contains(words), "{outcome:?}");
}
