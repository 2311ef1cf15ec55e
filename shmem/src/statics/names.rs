//! The names of the executable's variables, for explaining a stuck job.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::image;

const SYMBOL_TABLE: u32 = 2;
const VARIABLE: u8 = 1;
/// Where an ELF file says where its section headers are, and how many.
const SECTIONS_AT: u64 = 0x28;
const SECTION_COUNT_AT: u64 = 0x3c;
const LONGEST_NAME: usize = 200;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Section {
    name: u32,
    kind: u32,
    flags_and_address: [u64; 2],
    offset: u64,
    size: u64,
    /// For a symbol table, the section with its names.
    link: u32,
    rest: [u32; 5],
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    rest: [u8; 3],
    address: u64,
    size: u64,
}

fn read<T: FromBytes + IntoBytes>(file: &File, offset: u64, count: usize) -> Option<Vec<T>> {
    let mut values = T::new_vec_zeroed(count).ok()?;
    file.read_exact_at(values.as_mut_bytes(), offset).ok().map(|()| values)
}

/// For example `flag` or `flags+16`. `None` if the executable is stripped.
pub fn name_of(address: usize) -> Option<String> {
    let (file, address) =
        (File::open("/proc/self/exe").ok()?, address.checked_sub(image::load_address())? as u64);
    let (start, count) =
        (read::<u64>(&file, SECTIONS_AT, 1)?[0], read::<u16>(&file, SECTION_COUNT_AT, 1)?[0]);
    let sections = read::<Section>(&file, start, count.into())?;
    let table = sections.iter().find(|section| section.kind == SYMBOL_TABLE)?;
    let symbols = read::<Symbol>(&file, table.offset, table.size as usize / size_of::<Symbol>())?;
    let covers = |symbol: &&Symbol| {
        symbol.info & 0xf == VARIABLE && address.wrapping_sub(symbol.address) < symbol.size
    };
    let (symbol, mut name) = (symbols.iter().find(covers)?, <[u8; LONGEST_NAME + 1]>::new_zeroed());
    file.read_at(
        &mut name[..LONGEST_NAME],
        sections.get(table.link as usize)?.offset + u64::from(symbol.name),
    )
    .ok()?;
    let name = CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy();
    Some(match address - symbol.address {
        0 => name.into(),
        offset => format!("{name}+{offset}"),
    })
}
