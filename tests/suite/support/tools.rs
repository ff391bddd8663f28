//! What a test may have to do without: the servers that `tests/run` starts, and recordings of real traffic.
//!
//! Each function gives `None` after saying that the test is skipped: `let Some(moto) = Moto::find() else { return };`

use std::io::Write;
use std::path::Path;
use std::{env, fs, io, thread};

use serde_json::Value;

/// The value of a variable such as `CLOUDBARE_TEST_PYTHON`, `CLOUDBARE_TEST_LRO_SERVER`, `CLOUDBARE_TEST_DRONGO`
/// or `CLOUDBARE_TEST_DISCOVERY`.
pub fn tool(variable: &str) -> Option<String> {
    let value = env::var(variable).ok().filter(|value| !value.is_empty());
    if value.is_none() {
        // The harness hides `eprintln!` of a passing test, but not a write to the stream itself.
        let test = thread::current();
        let name = test.name().unwrap_or("a test");
        let line = format!("skipped {name}: {variable} is not set\n");
        io::stderr().write_all(line.as_bytes()).unwrap();
    }
    value
}

pub struct Moto {
    pub url: String,
    pub key_id: String,
    pub secret: String,
}

impl Moto {
    pub fn find() -> Option<Self> {
        Some(Self {
            url: tool("CLOUDBARE_TEST_MOTO")?,
            key_id: tool("CLOUDBARE_TEST_MOTO_KEY_ID")?,
            secret: tool("CLOUDBARE_TEST_MOTO_SECRET")?,
        })
    }
}

/// One recording, named like `azure/nsg-enum-case`: `{"exchanges": [{"request": …, "response": …}]}`.
pub fn recording(name: &str) -> Option<Value> {
    let folder = tool("CLOUDBARE_RECORDINGS")?;
    Some(load(&Path::new(&folder).join(format!("{name}.json"))))
}

/// Every recording of `azure`, `gcp` or `aws`, sorted by its name, which lacks the folder and `.json`.
pub fn recordings(cloud: &str) -> Option<Vec<(String, Value)>> {
    let folder = Path::new(&tool("CLOUDBARE_RECORDINGS")?).join(cloud);
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    Some(
        paths
            .iter()
            .map(|path| {
                (
                    path.file_stem().unwrap().to_string_lossy().into_owned(),
                    load(path),
                )
            })
            .collect(),
    )
}

fn load(path: &Path) -> Value {
    let text =
        fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_str(&text).unwrap()
}
