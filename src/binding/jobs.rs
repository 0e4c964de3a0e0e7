//! Which Jobs with a TTL have run where. Nothing on a provider shows that, and backup tools drop status by default,
//! so an annotation on the Binding repeats it.

use std::collections::{BTreeMap, BTreeSet};

use bindery_api::{Binding, BindingStatus, markers::JOBS, status::FormerJobs};
use kube::ResourceExt;

use crate::link::Jobs;

/// Half of what an object's annotations may have together.
const LARGEST: usize = 128 << 10;

/// Clusters that have run the same Jobs share an entry.
pub fn grouped<'a>(clusters: impl IntoIterator<Item = (&'a String, &'a Jobs)>) -> Vec<FormerJobs> {
    let mut groups: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (id, jobs) in clusters.into_iter().filter(|(_, jobs)| !jobs.is_empty()) {
        groups.entry(jobs).or_default().insert(id.clone());
    }
    groups.into_iter().map(|(jobs, cluster_ids)| FormerJobs { cluster_ids, jobs: jobs.clone() }).collect()
}

fn by_cluster(groups: &[FormerJobs]) -> impl Iterator<Item = (&String, &Jobs)> {
    groups.iter().flat_map(|group| group.cluster_ids.iter().map(|id| (id, &group.jobs)))
}

/// The value that the annotation should have.
pub fn annotation(status: &BindingStatus) -> Option<String> {
    let current = status.providers.iter().filter_map(|it| Some((it.cluster_id.as_ref()?, &it.jobs)));
    let groups = grouped(by_cluster(&status.former_jobs).chain(current));
    serde_json::to_string(&groups).ok().filter(|text| !groups.is_empty() && text.len() <= LARGEST)
}

/// What has run on the clusters that are no providers in the status. The status wins over the annotation.
pub fn elsewhere(binding: &Binding) -> BTreeMap<String, Jobs> {
    let noted: Vec<FormerJobs> =
        binding.annotations().get(JOBS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let providers: BTreeSet<_> = binding.providers().iter().filter_map(|it| it.cluster_id.as_ref()).collect();
    let stored = binding.status.iter().flat_map(|status| by_cluster(&status.former_jobs));
    let all = by_cluster(&noted).filter(|(id, _)| !providers.contains(id)).chain(stored);
    all.map(|(id, jobs)| (id.clone(), jobs.clone())).collect()
}
