//! A live policy. It is edited in place, so that all that is not granted or revoked goes back as it came.

use serde_json::{Value, json};

use super::grant::{Condition, Grant, Grants, Member};
use crate::error::{Error, Result};
use crate::http::json::{items, text};
use crate::http::unexpected_answer;

/// The only version that holds conditions.
pub(super) const VERSION: u8 = 3;

/// Always an object with an etag.
pub(crate) struct Policy(Value);

impl Policy {
    /// Refuses an answer that is not plainly a whole policy, since writing it back would drop what it lacks.
    pub(super) fn parse(answer: Value) -> Result<Self> {
        let is_list_of = |list: &Value, test: &dyn Fn(&Value) -> bool| {
            list.is_null() || list.as_array().is_some_and(|all| all.iter().all(test))
        };
        let is_binding = |binding: &Value| {
            binding["role"].is_string() && is_list_of(&binding["members"], &Value::is_string)
        };
        if text(&answer, "etag").is_none_or(str::is_empty)
            || !is_list_of(&answer["bindings"], &is_binding)
        {
            return Err(unexpected_answer(
                "getIamPolicy was not answered with a policy and its etag".to_owned(),
            ));
        }
        let mut roles = items(&answer["bindings"]).filter_map(|binding| text(binding, "role"));
        if roles.any(|role| role.contains("_withcond_")) {
            let message = "the policy came without its conditions, so writing it would lose them";
            return Err(Error::failed(message).hint("try another `api_version`"));
        }
        Ok(Self(answer))
    }

    pub(super) fn json(&self) -> &Value {
        &self.0
    }

    pub(super) fn grants(&self) -> Grants {
        let bindings = items(&self.0["bindings"]);
        bindings
            .flat_map(|binding| items(&binding["members"]).map(|member| grant(binding, member)))
            .collect()
    }

    /// The policy to write, with the etag that was read.
    pub(super) fn edited(&self, gained: &Grants, lost: &Grants) -> Value {
        let mut bindings = Vec::new();
        for binding in items(&self.0["bindings"]) {
            let members = items(&binding["members"]);
            let kept = members.filter(|member| !lost.contains(&grant(binding, member)));
            let kept = Vec::from_iter(kept.cloned());
            // Google refuses a binding without members.
            if !kept.is_empty() {
                let mut binding = binding.clone();
                binding["members"] = kept.into();
                bindings.push(binding);
            }
        }
        for new in gained {
            let member = json!(new.member);
            let home = bindings.iter_mut().find(|it| grant(it, &member) == *new);
            match home.and_then(|binding| binding["members"].as_array_mut()) {
                Some(members) => members.push(member),
                None => bindings.push(new.binding(json!([member]))),
            }
        }
        let mut policy = self.0.clone();
        if bindings.iter().any(|it| !it["condition"].is_null()) {
            policy["version"] = VERSION.into();
        }
        policy["bindings"] = bindings.into();
        policy
    }
}

fn grant(binding: &Value, member: &Value) -> Grant {
    let condition = &binding["condition"];
    let part = |key| text(condition, key).unwrap_or_default().trim().to_owned();
    Grant {
        role: text(binding, "role").unwrap_or_default().to_owned(),
        condition: (!condition.is_null()).then(|| Condition {
            title: part("title"),
            description: part("description"),
            expression: part("expression"),
        }),
        member: Member::new(member.as_str().unwrap_or_default()),
    }
}
