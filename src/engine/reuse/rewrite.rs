//! Rewrites expressions, so that the results in them have the names that the run knows.

use std::collections::{HashMap, HashSet};

use super::instance::{BUILT_IN, Instance, Totals};
use super::term::{Term, check_length, first_step, quoted};
use crate::error::{Error, Place, Result};
use crate::load::{
    Data, FILE_FUNCTION, Node, Part, Partial, Style, calls_of, has_templates, names_in,
    optional_names, parts, variables_in,
};
use crate::secret::is_secret_field;

/// The known values that expressions have taken out of their scope, under names that are unique in the run.
pub(super) struct Carried {
    pub values: HashMap<String, Partial>,
    totals: Totals,
    /// How often each name was asked for.
    counts: HashMap<String, usize>,
}

impl Carried {
    pub fn new(totals: Totals) -> Self {
        Self {
            values: HashMap::new(),
            totals,
            counts: HashMap::new(),
        }
    }

    /// A free name. It ends as `wanted` does, since the end of a name can make a value secret.
    fn reserve(&mut self, wanted: &str) -> String {
        let wanted = wanted.replace(|c: char| !c.is_alphanumeric(), "_");
        let count = self.counts.entry(wanted.clone()).or_default();
        loop {
            *count += 1;
            let name = match *count {
                1 => format!("_{wanted}"),
                count => format!("_{count}_{wanted}"),
            };
            if !self.totals.results.contains(&name) && self.totals.variables.insert(name.clone()) {
                return name;
            }
        }
    }

    fn add(&mut self, wanted: &str, value: Partial) -> String {
        let name = self.reserve(wanted);
        self.values.insert(name.clone(), value);
        name
    }
}

/// Where an expression is going to be evaluated.
#[derive(Clone, Copy)]
enum Use<'a> {
    /// In its own document, which itself gives a value to these names.
    InPlace(&'a [&'a str]),
    /// In other documents, so it may keep no name of its own scope.
    Elsewhere,
}

/// The names of one instance.
pub(super) struct Rewriter<'a> {
    pub instance: &'a Instance,
    /// What each name stands for that needs a result.
    pub terms: HashMap<String, Term>,
    /// While a module's `with` or `when` is rewritten, the `item` of its loop.
    pub item: Option<(Term, Partial)>,
    carried_as: HashMap<String, String>,
}

impl<'a> Rewriter<'a> {
    pub fn new(instance: &'a Instance) -> Self {
        Self {
            instance,
            terms: HashMap::new(),
            item: None,
            carried_as: HashMap::new(),
        }
    }

    /// The unique name of a known variable. One that is not defined gets a name that is not either.
    pub fn carry(&mut self, name: &str, carried: &mut Carried) -> String {
        let unique = self.carried_as.entry(name.to_owned()).or_insert_with(|| {
            let wanted = self.instance.prefix.clone() + name;
            match self.instance.known.get(name) {
                Some(value) => carried.add(&wanted, value.clone()),
                None => carried.reserve(&wanted),
            }
        });
        unique.clone()
    }

    pub fn carry_value(&self, label: &str, value: Partial, carried: &mut Carried) -> Term {
        Term::name(&carried.add(&(self.instance.prefix.clone() + label), value))
    }

    pub fn document(&mut self, document: &mut Node, carried: &mut Carried) -> Result<()> {
        each_value(document, &mut |node, is_condition, own| {
            each_template(node, is_condition, &mut |text, is_bare, place| {
                let usage = Use::InPlace(own);
                if !is_condition
                    && let Ok([Part::Expression(whole)]) = parts(text).as_deref()
                    && let Some(term @ (Term::List(_) | Term::Map(_))) = self.whole(whole, usage)
                {
                    return Ok(term.to_node(place).data);
                }
                map_expressions(text, is_bare, |it| {
                    self.expression(it, usage, place, carried)
                })
            })
        })
    }

    /// A value for use in another scope. `label` is the name or the key that it stands under.
    pub fn term(&mut self, label: &str, node: &Node, carried: &mut Carried) -> Result<Term> {
        let term = match &node.data {
            _ if !has_templates(node) => Ok(self.carry_value(label, node.to_partial(), carried)),
            Data::Text(text, _) => self.text_term(label, text, &node.place, carried),
            Data::List(items) => {
                let items = items.iter().map(|item| self.term("item", item, carried));
                items.collect::<Result<_>>().map(Term::List)
            }
            _ => {
                let fields = node.entries().iter().map(|(key, value)| {
                    let written = Data::Text(key.name.clone(), Style::Quoted);
                    let name = self.known_value(&Node::new(written, &key.place), "a key")?;
                    let name = name.to_node(&key.place).as_text().unwrap_or_default();
                    let value = self.term(&name, value, carried)?;
                    Ok((name, value))
                });
                fields.collect::<Result<_>>().map(Term::Map)
            }
        };
        term.map_err(|error| error.at(&node.place))
    }

    /// A condition for use in another scope.
    pub fn condition(&mut self, mut node: Node, carried: &mut Carried) -> Result<Node> {
        each_template(&mut node, true, &mut |text, is_bare, place| {
            map_expressions(text, is_bare, |it| {
                self.expression(it, Use::Elsewhere, place, carried)
            })
        })?;
        Ok(node)
    }

    fn text_term(
        &mut self,
        label: &str,
        text: &str,
        place: &Place,
        carried: &mut Carried,
    ) -> Result<Term> {
        let parts = parts(text)?;
        let joined = match parts.as_slice() {
            [Part::Expression(whole)] => match self.whole(whole, Use::Elsewhere) {
                Some(Term::Expression(path)) if is_secret_field(label) => path.to_string(),
                Some(term) => return Ok(term),
                None => self.expression(whole, Use::Elsewhere, place, carried)?,
            },
            _ => {
                let pieces = parts.iter().map(|part| match part {
                    Part::Text(text) => Ok(quoted(text)),
                    Part::Expression(inner) => {
                        let inner = self.expression(inner, Use::Elsewhere, place, carried)?;
                        Ok(format!("({}) | _text", inner.trim()))
                    }
                });
                pieces.collect::<Result<Vec<_>>>()?.join(" ~ ")
            }
        };
        // The name that made it a secret is about to disappear.
        match is_secret_field(label) {
            true => Term::expression(&format!("({joined}) | secret")),
            false => Term::expression(&joined),
        }
    }

    fn term_of(&self, name: &str, usage: Use) -> Option<&Term> {
        match (usage, &self.item) {
            (Use::InPlace(own), _) if own.contains(&name) => None,
            (Use::Elsewhere, Some((item, _))) if name == "item" => Some(item),
            _ => self.terms.get(name),
        }
    }

    /// The term that an expression stands for, if it is only a name with fields.
    fn whole(&self, expression: &str, usage: Use) -> Option<Term> {
        let expression = expression.trim();
        let &[(0, name)] = variables_in(expression).as_slice() else {
            return None;
        };
        let mut term = self.term_of(name, usage)?.clone();
        let mut rest = expression.strip_prefix(name)?;
        while !matches!(term, Term::Expression(_)) && !rest.is_empty() {
            let (step, after) = first_step(rest)?;
            (term, rest) = (term.get(step)?, after);
        }
        let mut steps = std::iter::successors(Some(rest), |rest| Some(first_step(rest)?.1));
        match term {
            Term::Expression(start) => steps
                .any(str::is_empty)
                .then(|| Term::name(&format!("{start}{rest}"))),
            term => Some(term),
        }
    }

    fn expression(
        &mut self,
        written: &str,
        usage: Use,
        place: &Place,
        carried: &mut Carried,
    ) -> Result<String> {
        let names = variables_in(written);
        let waits = (names.iter()).any(|(_, name)| self.term_of(name, usage).is_some());
        let is_foreign = |name: &str| match usage {
            Use::InPlace(own) => !own.contains(&name) && carried.totals.results.contains(name),
            Use::Elsewhere => !BUILT_IN.contains(&name),
        };
        // In place, these are the names that would be taken for the result of another scope.
        let foreign =
            HashSet::<&str>::from_iter(names.iter().map(|it| it.1).filter(|it| is_foreign(it)));
        let is_in_place = matches!(usage, Use::InPlace(_));
        if is_in_place && !waits && foreign.is_empty() {
            return Ok(written.to_owned());
        }
        let expression = match waits || !is_in_place {
            true => self.with_files_read(written, place, carried)?,
            false => written.to_owned(),
        };
        let outer = names_in(expression.trim());
        let rewritten = replace_names(&expression, |name, rest| {
            if !outer.contains(name) {
                return Ok(None);
            }
            let is_optional = || self.instance.is_skipped || optional_names(written).contains(name);
            if let Some(term) = self.term_of(name, usage) {
                return follow(name, term, rest, is_optional).map(Some);
            }
            if !foreign.contains(name) {
                return Ok(None);
            }
            if is_in_place && self.instance.known.get(name).is_none() && !is_optional() {
                self.instance.known.evaluate_at(name, place)?;
            }
            Ok(Some((self.carry(name, carried), rest)))
        })?;
        check_length(&rewritten).map(|()| rewritten)
    }

    /// Reads each `file(PATH)` now, so that a saved plan is bound to what the file holds.
    fn with_files_read(
        &self,
        expression: &str,
        place: &Place,
        carried: &mut Carried,
    ) -> Result<String> {
        let mut expression = expression.to_owned();
        for range in calls_of(FILE_FUNCTION, &expression).into_iter().rev() {
            let call = format!(
                "{{{{ {} }}}}",
                expression.get(range.clone()).unwrap_or_default()
            );
            let call = Node::new(Data::Text(call, Style::Quoted), place);
            let text = self.known_value(&call, "the path of a file")?;
            let name = self.carry_value(FILE_FUNCTION, text, carried);
            expression.replace_range(range, &name.spelled()?);
        }
        Ok(expression)
    }

    fn known_value(&self, node: &Node, what: &str) -> Result<Partial> {
        let item = self.item.as_ref().map(|(_, value)| value.clone());
        let item = item.or_else(|| self.instance.guessed.get("item").cloned());
        let variables = (self.instance.guessed).with("item", item.unwrap_or(Partial::Unknown));
        match variables.value_of(node) {
            Ok(value) if !value.is_unknown() => Ok(value),
            _ if self.instance.is_skipped => Ok(Partial::Unknown),
            Ok(_) => Err(node
                .error(
                    "",
                    format!("beside a result, {what} must be known before the run"),
                )
                .hint("compute it in a `kind: variables` document")),
            error => error,
        }
    }
}

/// Goes down the fields in `rest` as far as the term is a list or a map. Gives that part, and the text after it.
fn follow<'t>(
    name: &str,
    term: &Term,
    mut rest: &'t str,
    is_optional: impl Fn() -> bool,
) -> Result<(String, &'t str)> {
    let (mut term, mut path) = (term.clone(), name.to_owned());
    while !matches!(term, Term::Expression(_))
        && let Some((step, after)) = first_step(rest)
    {
        match term.get(step) {
            Some(inner) => (term, rest, path) = (inner, after, format!("{path}.{step}")),
            None if is_optional() => return Ok(("({})".to_owned(), rest)),
            None => {
                let error = Error::input(format!("`{path}` has no `{step}`"));
                let known = Vec::from_iter(term.keys()).join(", ");
                let error = match known.is_empty() {
                    true => error,
                    false => error.hint(format!("it has {known}")),
                };
                return Err(error.suggest(step, term.keys()));
            }
        }
    }
    Ok((term.spelled()?, rest))
}

/// `replace` is given each variable and the text after it. It gives what takes its place, and the text that is left.
pub(super) fn replace_names<'t>(
    expression: &'t str,
    mut replace: impl FnMut(&'t str, &'t str) -> Result<Option<(String, &'t str)>>,
) -> Result<String> {
    let (mut rewritten, mut done) = (String::new(), 0);
    for (start, name) in variables_in(expression) {
        let rest = expression.get(start + name.len()..).unwrap_or_default();
        if let Some(before) = expression.get(done..start)
            && let Some((replacement, rest)) = replace(name, rest)?
        {
            rewritten.extend([before, &replacement]);
            done = expression.len() - rest.len();
        }
    }
    Ok(rewritten + expression.get(done..).unwrap_or_default())
}

/// Visits each value of a document, with whether it is a condition, and the names that the document binds in it.
pub(super) fn each_value(
    document: &mut Node,
    visit: &mut impl FnMut(&mut Node, bool, &[&str]) -> Result<()>,
) -> Result<()> {
    let item = document.get("loop").map(|_| "item");
    let Data::Map(entries) = &mut document.data else {
        return Ok(());
    };
    Error::all(entries.iter_mut().filter_map(|(key, value)| {
        let key = key.name.as_str();
        let own = [
            item.filter(|_| key != "loop"),
            (key == "until").then_some("response"),
        ];
        let own = Vec::from_iter(own.into_iter().flatten());
        visit(value, matches!(key, "when" | "until"), &own).err()
    }))
}

/// Replaces each text that holds expressions, in keys too. `change` is told whether it is one without braces.
pub(super) fn each_template(
    node: &mut Node,
    is_condition: bool,
    change: &mut impl FnMut(&str, bool, &Place) -> Result<Data>,
) -> Result<()> {
    match &mut node.data {
        Data::Text(text, style)
            if is_condition || (*style != Style::Literal && text.contains("{{")) =>
        {
            let changed = change(text, !text.contains("{{"), &node.place);
            node.data = changed.map_err(|error| error.at(&node.place))?;
        }
        Data::List(items) => {
            (items.iter_mut()).try_for_each(|item| each_template(item, is_condition, change))?;
        }
        Data::Map(entries) => {
            for (key, value) in entries {
                if key.name.contains("{{") {
                    key.name = match change(&key.name, false, &key.place) {
                        Ok(Data::Text(name, _)) => Ok(name),
                        Ok(_) => Err(Error::input("a key cannot be a list or a map")),
                        Err(error) => Err(error),
                    }
                    .map_err(|error| error.at(&key.place))?;
                }
                each_template(value, is_condition, change)?;
            }
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn map_expressions(
    text: &str,
    is_bare: bool,
    mut change: impl FnMut(&str) -> Result<String>,
) -> Result<Data> {
    let text = match parts(text) {
        _ if is_bare => match change(text)? {
            changed if changed.contains("{{") => format!("{{{{ {changed} }}}}"),
            changed => changed,
        },
        Ok(parts) => {
            let changed = parts.into_iter().map(|part| match part {
                Part::Text(text) => Ok(text.to_owned()),
                Part::Expression(inner) => Ok(format!("{{{{{}}}}}", change(inner)?)),
            });
            changed.collect::<Result<_>>()?
        }
        // The mistake is reported if the text is evaluated.
        Err(_) => text.to_owned(),
    };
    Ok(Data::Text(text, Style::Quoted))
}
