//! Finding copies by a label, when no inventory says which types and namespaces to look in.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use crate::{
    cluster::{
        Error, ListQuery, Session,
        discovery::{self, Served},
    },
    object::Meta,
};

const AT_ONCE: usize = 8;

/// What the credentials let us see of a cluster.
#[derive(Default)]
pub struct Search {
    pub found: Vec<(Served, Meta)>,
    /// Failures other than a missing right.
    pub errors: Vec<Error>,
    /// Some namespaced type could be listed at all.
    pub listed: bool,
    /// Some type could be listed only in the given namespaces.
    pub narrow: bool,
}

impl Search {
    /// Looks at every type that `wanted` accepts: across namespaces if that is allowed, else in these.
    pub async fn run(
        session: &Session,
        labels: &[String],
        namespaces: &BTreeSet<String>,
        wanted: impl Fn(&Served) -> bool,
    ) -> Result<Self, Error> {
        let (mut types, errors) = discovery::all(session, |_| true).await?;
        types.retain(|served| served.is_stored && wanted(served));
        let mut search = Self { errors, ..Self::default() };
        let queries = types.iter().flat_map(|served| labels.iter().map(move |labels| (served, labels)));
        let lists = queries.map(|(served, labels)| Self::of_type(session, served, labels, namespaces));
        for part in stream::iter(lists).buffered(AT_ONCE).collect::<Vec<_>>().await {
            search.found.extend(part.found);
            search.errors.extend(part.errors);
            search.listed |= part.listed;
            search.narrow |= part.narrow;
        }
        Ok(search)
    }

    async fn of_type(session: &Session, served: &Served, labels: &str, within: &BTreeSet<String>) -> Self {
        let mut search = Self::default();
        let inner = within.iter().map(String::as_str).filter(|_| served.kind.namespaced);
        for namespace in std::iter::once("").chain(inner) {
            match session.find(&ListQuery::new(&served.kind, namespace).labelled(labels), |_| true).await {
                Ok(objects) => {
                    search.found.extend(objects.into_iter().map(|object| (served.clone(), object)));
                    (search.listed, search.narrow) = (served.kind.namespaced, !namespace.is_empty());
                    if namespace.is_empty() {
                        break;
                    }
                }
                Err(error) if error.is_forbidden() => {}
                Err(error) if discovery::went_with_crd(session, &served.kind, &error).await => break,
                Err(error) => return Self { errors: vec![error], ..search },
            }
        }
        search
    }
}
