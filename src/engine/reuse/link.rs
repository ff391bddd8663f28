//! The second step: turns the tree of instances into plain documents that refer to each other by unique names.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::instance::{Member, Origin, Pass, Totals, Tree};
use super::rewrite::{Carried, Rewriter};
use super::term::Term;
use super::{Scope, Scoped, own_names};
use crate::engine::template::{awaited, literal};
use crate::error::{Error, Result};
use crate::load::{Data, Located, MAX_VALUES, Many, Node, Partial};

/// What the modules around a document add to it.
#[derive(Clone, Default)]
struct Surroundings {
    when: Vec<Node>,
    depends_on: Vec<Node>,
    modules: Vec<String>,
}

struct Linker {
    carried: Carried,
    /// Counts the values of the documents as they are rewritten.
    size: usize,
}

pub(super) fn link(top: &Tree, totals: Totals) -> Result<Vec<Scoped>> {
    let mut linker = Linker {
        carried: Carried::new(totals),
        size: 0,
    };
    linker.tree(top, None, &Surroundings::default())
}

impl Linker {
    /// `given` is the `with` of its user, if any of that needs a result.
    fn tree(
        &mut self,
        tree: &Tree,
        given: Option<Term>,
        around: &Surroundings,
    ) -> Result<Vec<Scoped>> {
        let mut rewriter = Rewriter::new(&tree.instance);
        let mut registered = HashMap::new();
        for member in &tree.members {
            if let Some(name) = &member.register.0 {
                rewriter.terms.insert(name.clone(), member.result());
                registered.insert(name.clone(), member.names());
            }
        }
        for (name, origin) in &tree.instance.defined {
            let term = match origin {
                Origin::Known => None,
                Origin::Given => given.as_ref().and_then(|with| with.get(name)),
                Origin::Written(node) => Some(rewriter.term(name, node, &mut self.carried)?),
            };
            rewriter.terms.extend(term.map(|term| (name.clone(), term)));
        }
        // Each of its own documents, or the documents of one of its modules.
        let (mut own, mut inner, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for member in &tree.members {
            let waits =
                literal::<Many<Located<String>>>(member.node, "depends_on", &tree.instance.known);
            let mut around = around.clone();
            for name in waits?.unwrap_or_default().iter() {
                let names = awaited(name, &registered)?.iter();
                let names = names.map(|unique| Node::from_json((*unique).into(), &name.place));
                around.depends_on.extend(names);
            }
            let linked = match &member.passes {
                Some(passes) => self
                    .module(member, passes, &mut rewriter, around)
                    .map(|all| inner.push(Some(all))),
                None => self.document(member, &mut rewriter, around).map(|node| {
                    own.push(node);
                    inner.push(None);
                }),
            };
            errors.extend(linked.err());
            if self.size > MAX_VALUES {
                break;
            }
        }
        Error::all(errors)?;
        let scope = Arc::new(self.scope(&own, &mut rewriter, around));
        let mut own = own.into_iter().map(|node| Scoped {
            node,
            scope: Some(scope.clone()),
        });
        let in_order = inner
            .into_iter()
            .map(|all| all.unwrap_or_else(|| Vec::from_iter(own.next())));
        Ok(in_order.flatten().collect())
    }

    fn document(
        &mut self,
        member: &Member,
        rewriter: &mut Rewriter,
        around: Surroundings,
    ) -> Result<Node> {
        let mut node = member.node.clone();
        rewriter.document(&mut node, &mut self.carried)?;
        let place = node.place.clone();
        if let Some(name) = &member.register.1 {
            let name = Node::from_json(name.as_str().into(), node.place_of(["register"]));
            node.set("register", name);
        }
        if !around.when.is_empty() {
            let all = around.when.into_iter().chain(node.get("when").cloned());
            node.set("when", Node::new(Data::List(all.collect()), &place));
        }
        if !around.depends_on.is_empty() || node.get("depends_on").is_some() {
            node.set(
                "depends_on",
                Node::new(Data::List(around.depends_on), &place),
            );
        }
        self.size += node.size();
        match self.size > MAX_VALUES {
            true => Err(super::instance::too_many(MAX_VALUES, "values", &place)),
            false => Ok(node),
        }
    }

    fn module(
        &mut self,
        member: &Member,
        passes: &[Pass],
        rewriter: &mut Rewriter,
        mut around: Surroundings,
    ) -> Result<Vec<Scoped>> {
        let user = member.node;
        around.modules.extend(member.register.1.clone());
        let is_late = |pass: &Pass| {
            pass.item
                .as_ref()
                .is_some_and(|item| item.known().is_none())
        };
        rewriter.item = None;
        let list = user.get("loop").filter(|_| passes.iter().any(is_late));
        let list = list
            .map(|list| rewriter.term("loop", list, &mut self.carried))
            .transpose()?;
        let mut documents = Vec::new();
        for (index, pass) in passes.iter().enumerate() {
            rewriter.item = pass.item.clone().map(|item| {
                let late = list.as_ref().filter(|_| is_late(pass));
                let term = late.and_then(|list| list.get(&index.to_string()));
                let known = || rewriter.carry_value("item", item.clone(), &mut self.carried);
                (term.unwrap_or_else(known), item)
            });
            let mut around = around.clone();
            match (pass.holds, user.get("when")) {
                (Some(false), _) => around.when = vec![Node::from_json(false.into(), &user.place)],
                (None, Some(when)) => self.add_open_conditions(when, rewriter, &mut around.when)?,
                _ => {}
            }
            let mut origins = pass.tree.instance.defined.values();
            let with = (user.get("with")).filter(|_| origins.any(|it| matches!(it, Origin::Given)));
            let given = with.map(|with| rewriter.term("with", with, &mut self.carried));
            rewriter.item = None;
            documents.extend(self.tree(&pass.tree, given.transpose()?, &around)?);
        }
        Ok(documents)
    }

    /// Adds the parts of a module's `when` that are not known to hold.
    fn add_open_conditions(
        &mut self,
        when: &Node,
        rewriter: &mut Rewriter,
        open: &mut Vec<Node>,
    ) -> Result<()> {
        if let Data::List(parts) = &when.data {
            return (parts.iter())
                .try_for_each(|part| self.add_open_conditions(part, rewriter, open));
        }
        let mut variables = rewriter.instance.guessed.clone();
        if let Some((_, item)) = &rewriter.item {
            variables = variables.with("item", item.clone());
        }
        if !matches!(variables.holds(when), Ok(Some(true))) {
            open.push(rewriter.condition(when.clone(), &mut self.carried)?);
        }
        Ok(())
    }

    fn scope(
        &mut self,
        documents: &[Node],
        rewriter: &mut Rewriter,
        around: &Surroundings,
    ) -> Scope {
        let instance = rewriter.instance;
        let (mut variables, mut unique_names) = (instance.known.clone(), BTreeMap::new());
        for name in own_names(documents) {
            let carried: Option<Partial> = self.carried.values.get(&name).cloned();
            let is_own = matches!(instance.defined.get(&name), Some(Origin::Known));
            if let Some(value) = carried {
                variables.set(&name, value);
                unique_names.insert(name.clone(), name);
            } else if is_own && instance.prefix.is_empty() {
                unique_names.insert(name.clone(), name);
            } else if is_own {
                let unique = rewriter.carry(&name, &mut self.carried);
                unique_names.insert(name, unique);
            }
        }
        Scope {
            variables,
            unique_names,
            modules: around.modules.clone(),
        }
    }
}

impl Member<'_> {
    /// The names in the run of its document, or of all the documents of its module.
    fn names(&self) -> Vec<&str> {
        match &self.passes {
            Some(passes) => names_in(passes),
            None => Vec::from_iter(self.register.1.as_deref()),
        }
    }

    /// What its registered name stands for.
    fn result(&self) -> Term {
        let Some(passes) = &self.passes else {
            return Term::name(self.register.1.as_deref().unwrap_or_default());
        };
        let response = |pass: &Pass| {
            let members = pass.tree.members.iter();
            Term::Map(
                members
                    .filter_map(|it| Some((it.register.0.clone()?, it.result())))
                    .collect(),
            )
        };
        let one =
            |pass: &Pass| with_flags([("response", response(pass))], std::slice::from_ref(pass));
        match (self.node.get("loop"), passes.as_slice()) {
            (None, [pass]) => one(pass),
            _ => {
                let results = Term::List(passes.iter().map(one).collect());
                let responses = Term::List(passes.iter().map(response).collect());
                with_flags([("results", results), ("response", responses)], passes)
            }
        }
    }
}

fn names_in<'a>(passes: &'a [Pass]) -> Vec<&'a str> {
    let members = passes.iter().flat_map(|pass| &pass.tree.members);
    members.flat_map(Member::names).collect()
}

/// Adds `changed`, `failed` and `skipped`, which say for all the documents what they say for the items of a loop.
fn with_flags<const N: usize>(fields: [(&str, Term); N], passes: &[Pass]) -> Term {
    let names = names_in(passes);
    let flag = |flag: &'static str, operator: &str, if_none: &str| {
        let all = Vec::from_iter(names.iter().map(|name| format!("{name}.{flag}")));
        match all.is_empty() {
            true => (flag, Term::name(if_none)),
            false => (flag, Term::name(&format!("({})", all.join(operator)))),
        }
    };
    let flags = [
        flag("changed", " or ", "false"),
        flag("failed", " or ", "false"),
        flag("skipped", " and ", "true"),
    ];
    let all = fields.into_iter().chain(flags);
    Term::Map(all.map(|(name, term)| (name.to_owned(), term)).collect())
}
