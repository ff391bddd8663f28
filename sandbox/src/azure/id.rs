//! Resource ids: pairs of a type and a name, among them `providers` and a namespace.

use std::fmt;

#[derive(Debug, Clone)]
pub struct Id {
    pairs: Vec<(String, String)>,
}

impl Id {
    /// `None` for a collection, an action or a bare namespace.
    pub fn new<S: AsRef<str>>(segments: &[S]) -> Option<Self> {
        let (pairs, []) = segments.as_chunks::<2>() else {
            return None;
        };
        let pairs: Vec<_> = pairs
            .iter()
            .map(|[kind, name]| (kind.as_ref().to_owned(), name.as_ref().to_owned()))
            .collect();
        (!is_providers(pairs.last()?)).then_some(Self { pairs })
    }

    pub fn parse(id: &str) -> Option<Self> {
        Self::new(&id.trim_matches('/').split('/').collect::<Vec<_>>())
    }

    pub fn key(&self) -> String {
        key(&self.to_string())
    }

    pub fn name(&self) -> &str {
        self.pairs.last().map_or("", |(_, name)| name)
    }

    /// The segment before the name.
    pub fn collection(&self) -> &str {
        self.pairs.last().map_or("", |(kind, _)| kind)
    }

    pub fn subscription(&self) -> &str {
        self.pairs.first().map_or("", |(_, id)| id)
    }

    pub fn is_subscription(&self) -> bool {
        self.pairs.len() == 1
    }

    pub fn is_group(&self) -> bool {
        self.pairs.len() == 2 && self.group().is_some()
    }

    pub fn group(&self) -> Option<Self> {
        let pairs = self.pairs.get(..2)?.to_vec();
        let (kind, _) = pairs.last()?;
        kind.eq_ignore_ascii_case("resourceGroups")
            .then_some(Self { pairs })
    }

    /// The resource, group or subscription that holds it.
    pub fn parent(&self) -> Option<Self> {
        let mut pairs = self.pairs.clone();
        pairs.pop();
        pairs.pop_if(|pair| is_providers(pair));
        (!pairs.is_empty()).then_some(Self { pairs })
    }

    /// It sits directly in a resource group.
    pub fn is_top_level(&self) -> bool {
        self.parent().is_some_and(|parent| parent.is_group())
    }

    pub fn namespace(&self) -> &str {
        let found = self.pairs.iter().rfind(|pair| is_providers(pair));
        found.map_or("Microsoft.Resources", |(_, namespace)| namespace)
    }

    /// Such as `Microsoft.Network/virtualNetworks/subnets`, in the letter case of the request.
    pub fn type_name(&self) -> String {
        if self.is_group() {
            return "Microsoft.Resources/resourceGroups".to_owned();
        }
        let own = self.pairs.rsplit(is_providers).next().unwrap_or_default();
        let kinds = own.iter().map(|(kind, _)| kind.as_str());
        [self.namespace()]
            .into_iter()
            .chain(kinds)
            .collect::<Vec<_>>()
            .join("/")
    }

    /// The type in lower case.
    pub fn kind(&self) -> String {
        self.type_name().to_lowercase()
    }

    pub fn is_network(&self) -> bool {
        self.namespace().eq_ignore_ascii_case("Microsoft.Network")
    }

    /// With `resourceGroups` and the group's name as the group itself spells them.
    pub fn in_group(mut self, name: &str) -> Self {
        if let Some(pair) = self.pairs.get_mut(1) {
            *pair = ("resourceGroups".to_owned(), name.to_owned());
        }
        self
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pairs
            .iter()
            .try_for_each(|(kind, name)| write!(f, "/{kind}/{name}"))
    }
}

/// Where the store keeps the resource with this id.
pub fn key(id: &str) -> String {
    format!("azure{}", id.to_lowercase())
}

fn is_providers((kind, _): &(String, String)) -> bool {
    kind.eq_ignore_ascii_case("providers")
}
