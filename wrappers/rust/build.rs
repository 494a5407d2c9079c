//! Writes the `sys` module from Muster's C headers, so that it cannot drift from the bitcode.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

/// The text of a header, without comments or preprocessor lines.
fn header(name: &str) -> String {
    println!("cargo:rerun-if-env-changed=MUSTER_ROOT");
    let folders = match env::var("MUSTER_ROOT").unwrap_or_default().trim() {
        // The source tree's two folders, then the include folder of an install.
        "" => ["../c", "../../include", "../../../include"].map(PathBuf::from).to_vec(),
        root => vec![PathBuf::from(root).join("include")],
    };
    let path = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    let path = path.unwrap_or_else(|| {
        panic!("{name} is not in {folders:?}: set MUSTER_ROOT to where Muster is installed")
    });
    println!("cargo:rerun-if-changed={}", path.display());
    let text = fs::read_to_string(path).expect("cannot read a header");
    let code: String =
        text.split("/*").map(|part| part.split_once("*/").map_or(part, |(_, rest)| rest)).collect();
    code.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join(" ")
}

fn rust_type(c_type: &str) -> &str {
    match c_type {
        "void" => "()",
        "int32_t" => "i32",
        "uint32_t" => "u32",
        "int64_t" => "i64",
        "uint64_t" => "u64",
        alias => alias,
    }
}

/// Splits "uint32_t index" into "index" and "u32".
fn named(declaration: &str) -> Option<(&str, &str)> {
    let (c_type, name) = declaration.trim().split_once(char::is_whitespace)?;
    Some((name.trim(), rust_type(c_type)))
}

fn translate(statement: &str, out: &mut String) -> Option<()> {
    if let Some((_, function)) = statement.split_once("MUSTER_DEVICE_API") {
        let (head, parameters) = function.trim_end().strip_suffix(')')?.split_once('(')?;
        let (name, result) = named(head)?;
        write!(out, "unsafe extern \"C\" {{ pub fn {name}(").ok()?;
        for (name, rust) in parameters.split(',').filter_map(named) {
            write!(out, "r#{name}: {rust}, ").ok()?;
        }
        writeln!(out, ") -> {result}; }}").ok()?;
    } else if let Some((_, enumerators)) = statement.split_once("enum {") {
        for enumerator in enumerators.trim_end().strip_suffix('}')?.split(',') {
            let (name, value) = enumerator.split_once('=')?;
            writeln!(out, "pub const {}: i32 = {};", name.trim(), value.trim()).ok()?;
        }
    } else if let Some((_, alias)) = statement.split_once("typedef") {
        let (name, rust) = named(alias)?;
        writeln!(out, "pub type {name} = {rust};").ok()?;
    }
    Some(())
}

fn main() {
    let mut out = String::new();
    for statement in (header("muster/constants.h") + &header("muster_device.h")).split(';') {
        translate(statement, &mut out).unwrap_or_else(|| panic!("cannot translate: {statement}"));
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(folder.join("sys.rs"), out).expect("cannot write sys.rs");
}
