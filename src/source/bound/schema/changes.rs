//! How two schemas differ, by path.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinitionSpec as Spec, JSONSchemaProps as Schema, JSONSchemaPropsOrArray,
    JSONSchemaPropsOrBool,
};

use super::{find, open_schema, storage};

/// How many paths of each sort a description names.
const NAMED_PATHS: usize = 3;

/// The server keeps these in every resource, whether its schema names them or not.
const IMPLICIT_FIELDS: [&str; 3] = [".apiVersion", ".kind", ".metadata"];

static OPEN: LazyLock<Schema> = LazyLock::new(open_schema);
static UNTYPED: LazyLock<Schema> = LazyLock::new(Schema::default);

/// Sorted paths such as `.spec.users[*].name` and `.spec.labels.*`, in the dialect of claims.
#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    /// Where stored values would be lost: the field is gone, has another type, or stops keeping unknown fields.
    pub removed: Vec<String>,
    pub added: Vec<String>,
    /// Fields that are validated or merged in another way.
    pub altered: Vec<String>,
    /// Fields whose default is new, gone or different, those within added and removed fields included.
    pub defaults: Vec<String>,
    /// Those of `defaults` that now have one, and so give objects a value that they did not get before.
    pub newly_defaulted: Vec<String>,
}

/// Compares two versions. Descriptions, titles and examples are no difference.
pub fn compare(from: &Spec, from_version: &str, to: &Spec, to_version: &str) -> Changes {
    between(from, to, [(from_version, to_version)])
}

/// What moving the consumer from one spec to another changes for its stored objects.
pub fn transition(from: &Spec, to: &Spec) -> Changes {
    let stored = storage(from).map(|version| version.name.as_str());
    let mut pairs = Vec::new();
    for version in &to.versions {
        let name = version.name.as_str();
        let was_served = find(from, name).is_some_and(|before| before.served);
        if version.served && was_served {
            pairs.push((name, name));
        }
        if version.storage || (version.served && !was_served) {
            pairs.extend(stored.map(|stored| (stored, name)));
        }
    }
    pairs.dedup();
    between(from, to, pairs)
}

fn between<'a>(from: &Spec, to: &Spec, versions: impl IntoIterator<Item = (&'a str, &'a str)>) -> Changes {
    let mut changes = Changes::default();
    for (from_version, to_version) in versions {
        let (from, to) = (schema(from, from_version), schema(to, to_version));
        changes.note_fields("", from, to);
        changes.note_defaults("", from, to);
    }
    let Changes { removed, added, altered, defaults, newly_defaulted } = &mut changes;
    for paths in [removed, added, altered, defaults, newly_defaulted] {
        paths.sort_unstable();
        paths.dedup();
    }
    changes
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Such as `removes .spec.a; adds .spec.b, .spec.c, .spec.d and 2 more`.
    pub fn describe(&self) -> String {
        let sorts = [
            ("removes", &self.removed),
            ("changes the default of", &self.defaults),
            ("adds", &self.added),
            ("alters", &self.altered),
        ];
        let clauses: Vec<String> = sorts
            .into_iter()
            .filter(|(_, paths)| !paths.is_empty())
            .map(|(verb, paths)| match paths.split_at_checked(NAMED_PATHS) {
                Some((named, more)) if !more.is_empty() => {
                    format!("{verb} {} and {} more", named.join(", "), more.len())
                }
                _ => format!("{verb} {}", paths.join(", ")),
            })
            .collect();
        if clauses.is_empty() { "changes nothing".to_owned() } else { clauses.join("; ") }
    }

    fn note_fields(&mut self, path: &str, from: Option<&Schema>, to: Option<&Schema>) {
        match (from, to) {
            (Some(from), Some(to)) if same_type(from, to) => self.note_kept_field(path, from, to),
            (Some(_), _) => self.removed.push(shown(path)),
            (None, Some(_)) => self.added.push(shown(path)),
            (None, None) => {}
        }
    }

    fn note_kept_field(&mut self, path: &str, from: &Schema, to: &Schema) {
        if !same_rules(from, to) {
            self.altered.push(shown(path));
        }
        match (keeps_unknown(from), keeps_unknown(to)) {
            (true, false) => self.removed.push(format!("{path}.*")),
            (false, true) => self.added.push(format!("{path}.*")),
            _ => {}
        }
        let is_resource = path.is_empty() || to.x_kubernetes_embedded_resource == Some(true);
        for (segment, (before, after)) in paired_children(Some(from), Some(to)) {
            let is_implicit = is_resource && IMPLICIT_FIELDS.contains(&segment.as_str());
            if is_implicit && (before.is_none() || after.is_none()) {
                continue;
            }
            let child = format!("{path}{segment}");
            // Declaring a field that was kept as unknown starts the pruning of what is in it.
            if keeps_unknown(from) && before.is_none() && after.is_some_and(prunes) {
                self.removed.push(format!("{child}.*"));
            }
            self.note_fields(&child, before, after);
        }
    }

    fn note_defaults(&mut self, path: &str, from: Option<&Schema>, to: Option<&Schema>) {
        let before = from.and_then(|schema| schema.default.as_ref());
        let after = to.and_then(|schema| schema.default.as_ref());
        if before != after {
            self.defaults.push(shown(path));
            self.newly_defaulted.extend(after.map(|_| shown(path)));
        }
        for (segment, (from, to)) in paired_children(from, to) {
            self.note_defaults(&format!("{path}{segment}"), from, to);
        }
    }
}

fn schema<'a>(spec: &'a Spec, version: &str) -> Option<&'a Schema> {
    let validation = find(spec, version)?.schema.as_ref();
    Some(validation.and_then(|validation| validation.open_api_v3_schema.as_ref()).unwrap_or(&*OPEN))
}

type Pair<'a> = (Option<&'a Schema>, Option<&'a Schema>);

fn paired_children<'a>(from: Option<&'a Schema>, to: Option<&'a Schema>) -> BTreeMap<String, Pair<'a>> {
    let mut pairs: BTreeMap<String, Pair<'a>> = BTreeMap::new();
    for (segment, child) in from.into_iter().flat_map(children) {
        pairs.entry(segment).or_default().0 = Some(child);
    }
    for (segment, child) in to.into_iter().flat_map(children) {
        pairs.entry(segment).or_default().1 = Some(child);
    }
    pairs
}

fn children(schema: &Schema) -> Vec<(String, &Schema)> {
    let mut found: Vec<(String, &Schema)> =
        schema.properties.iter().flatten().map(|(name, child)| (segment(name), child)).collect();
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items {
        found.push(("[*]".to_owned(), &**item));
    }
    found.extend(map_value(schema).map(|value| (".*".to_owned(), value)));
    found
}

fn map_value(schema: &Schema) -> Option<&Schema> {
    match schema.additional_properties.as_ref()? {
        JSONSchemaPropsOrBool::Schema(value) => Some(&**value),
        JSONSchemaPropsOrBool::Bool(allowed) => allowed.then_some(&*UNTYPED),
    }
}

fn segment(name: &str) -> String {
    if name.is_empty() {
        return "['']".to_owned();
    }
    let mut segment = String::from(".");
    for c in name.chars() {
        if !c.is_alphanumeric() && !"-_/".contains(c) {
            segment.push('\\');
        }
        segment.push(c);
    }
    segment
}

fn shown(path: &str) -> String {
    if path.is_empty() { "." } else { path }.to_owned()
}

fn keeps_unknown(schema: &Schema) -> bool {
    schema.x_kubernetes_preserve_unknown_fields == Some(true)
}

fn prunes(schema: &Schema) -> bool {
    schema.type_.as_deref() == Some("object") && !keeps_unknown(schema) && map_value(schema).is_none()
}

fn same_type(from: &Schema, to: &Schema) -> bool {
    let int_or_string = |schema: &Schema| schema.x_kubernetes_int_or_string == Some(true);
    from.type_ == to.type_ && int_or_string(from) == int_or_string(to)
}

/// Whether two fields validate and merge alike, leaving their children aside.
fn same_rules(from: &Schema, to: &Schema) -> bool {
    macro_rules! same {
        ($($field:ident),+) => { $(from.$field == to.$field)&&+ };
    }
    let flags = |schema: &Schema| {
        let Schema { nullable, exclusive_minimum, exclusive_maximum, x_kubernetes_embedded_resource, .. } =
            schema;
        [nullable, exclusive_minimum, exclusive_maximum, x_kubernetes_embedded_resource]
            .map(|flag| *flag == Some(true))
    };
    let required = |schema: &Schema| schema.required.iter().flatten().cloned().collect::<BTreeSet<_>>();
    let allowed = |schema: &Schema| {
        schema.enum_.iter().flatten().map(|value| value.0.to_string()).collect::<BTreeSet<_>>()
    };
    flags(from) == flags(to)
        && required(from) == required(to)
        && allowed(from) == allowed(to)
        && same!(format, pattern, minimum, maximum, multiple_of, min_length, max_length)
        && same!(min_items, max_items, min_properties, max_properties)
        && same!(all_of, any_of, one_of, not, x_kubernetes_validations)
        && same!(x_kubernetes_list_type, x_kubernetes_list_map_keys, x_kubernetes_map_type)
}
