//! What `loop` and `until` mean, for native documents and Ansible tasks alike. `when` is [`Variables::holds`].
//!
//! [`Variables::holds`]: crate::load::Variables::holds

use crate::error::{Error, Result};
use crate::load::{Node, Partial};

const MAX_LOOP_ITEMS: usize = 20_000;

/// The items of the list that `written` came to; `None` if the list is not known yet.
pub(crate) fn loop_items(
    keyword: &str,
    list: &Partial,
    written: &Node,
) -> Result<Option<Vec<Partial>>> {
    match list.items() {
        Some(items) if items.len() > MAX_LOOP_ITEMS => {
            Err(written.error("", format!("a loop has at most {MAX_LOOP_ITEMS} items")))
        }
        None if !list.is_unknown() => {
            let found = list.to_node(&written.place).describe();
            let error = Error::input(format!("`{keyword}` must be a list, not {found}"));
            Err(error
                .at(&written.place)
                .hint("write a list, or \"{{ name }}\" for a variable that holds one"))
        }
        items => Ok(items),
    }
}

/// The field that an `until` waits for may be what does not exist yet, so a missing one is no mistake.
pub(crate) fn until(holds: Result<Option<bool>>) -> Result<Option<bool>> {
    match holds {
        Err(error) if error.is_missing_field() => Ok(Some(false)),
        other => other,
    }
}

/// What a loop registers: the result of each item, and flags for all of them together.
pub(crate) fn combined(results: Vec<Partial>) -> Partial {
    // One item with the `decisive` value settles a flag, even while the others are unknown.
    let flag = |name: &'static str, decisive: bool| {
        let of = |result: &Partial| result.get(name)?.known()?.as_bool();
        let flags: Vec<_> = results.iter().map(of).collect();
        let value = match flags.contains(&Some(decisive)) {
            true => decisive.into(),
            false if flags.contains(&None) => Partial::Unknown,
            false => (!decisive).into(),
        };
        (name, value)
    };
    let flags = [
        flag("changed", true),
        flag("failed", true),
        flag("skipped", false),
    ];
    Partial::map(
        flags
            .into_iter()
            .chain([("results", Partial::list(results))]),
    )
}
