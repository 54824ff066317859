//! Finds the pages, so that none can be left off a list, and the entries of the table of operations.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed={}", root.join("docs").display());
    fs::write(out.join("pages.rs"), pages(&root)?)?;
    let table = fs::read_to_string(root.join("docs/from-numpy.md"))?;
    Ok(fs::write(out.join("entries.rs"), entries(&table)?)?)
}

/// An item for each page, with the page as its documentation.
fn pages(root: &Path) -> Result<String> {
    let mut paths = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("crates"))? {
        paths.push(entry?.path().join("README.md"));
    }
    for entry in fs::read_dir(root.join("docs"))? {
        paths.push(entry?.path());
    }
    // The extension needs Python to build. A test holds its page to the example instead.
    paths.retain(|path| path.extension().is_some_and(|it| it == "md"));
    paths.retain(|path| !path.ends_with("extensions.md"));
    let mut items = String::new();
    for path in paths {
        let name = path.strip_prefix(root)?.to_string_lossy().to_lowercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        writeln!(items, "#[doc = include_str!({path:?})] mod {name} {{}}")?;
    }
    Ok(items)
}

/// A block that passes the last column of each row to `entry!`.
fn entries(page: &str) -> Result<String> {
    let mut calls = String::new();
    for row in page.lines().filter_map(|line| line.strip_suffix("` |")) {
        let (_, code) = row.rsplit_once('`').ok_or("a cell's code has no start")?;
        writeln!(calls, "entry!(t, u, v => {});", code.replace("\\|", "|"))?;
    }
    if calls.is_empty() {
        return Err("the table of operations has no entries".into());
    }
    Ok(format!("{{\n{calls}}}"))
}
