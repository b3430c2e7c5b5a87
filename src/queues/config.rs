//! A loaded configuration: the queue tree and all other state that is independent of the fleet's total resources.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    auto_creation::{self, StoredQueue},
    diagnostics::Diagnostics,
    effective::CapacityTable,
    gateway_properties::EnforcementMode,
    global_config::{GlobalConfig, WeightedLists},
    hierarchy::QueueHierarchy,
    input::{ConfigSource, Overrides},
    lint,
    mapping_rules::MappingRules,
    mapping_variables::PlacementRequest,
    placement::{self, Placement, PlacementError},
    priority_acl::validate_priority_acls,
    properties::PropertyIndex,
    queue::{Queue, QueueId},
    tree::FIRST_AUTO_CREATED_ID,
    tree_builder::build_tree,
    validate,
};
use crate::{
    error::Error,
    pb::{self, ConfigFile, Finding},
    queue_path::iter_ancestors,
    resources::{Calculator, ResourceTypes, Resources},
};

#[derive(Clone, Copy, PartialEq)]
enum FileOrigin {
    New,
    /// An earlier version may have accepted the files without reading their priority ACLs.
    Stored,
}

/// The queues that one set of files declares, and the queues auto-created under them. Cheap to clone.
#[derive(Clone, Debug)]
pub struct QueueConfig {
    hierarchy: QueueHierarchy,
    mapping_rules: Arc<MappingRules>,
    diagnostics: Arc<[Finding]>,
}

impl QueueConfig {
    /// Returns the configuration that applies without a Hadoop file: `root.default` has the whole fleet, and one
    /// user may use all of it.
    pub fn builtin() -> Self {
        Self::load_source(ConfigSource::new(&[], &Overrides::new()), None)
            .expect("the built-in properties are valid")
    }

    /// Parses `files`, in any supported format; a later file overrides an earlier one. It reads neither the disk nor
    /// the environment. The error has every diagnostic, errors first.
    pub fn load(files: &[ConfigFile]) -> Result<Self, Vec<Finding>> {
        Self::load_source(ConfigSource::from_files(files), None)
    }

    /// Like [`Self::load`]. If `source` is invalid, the error also has its violations of the rules for replacing
    /// `previous`; otherwise [`Self::check_refresh`] reports those.
    pub fn load_source(
        source: ConfigSource,
        previous: Option<&Self>,
    ) -> Result<Self, Vec<Finding>> {
        Self::load_files(source, previous, FileOrigin::New, WeightedLists::Absolute)
    }

    /// Like [`Self::load`], for files from the store. Those that an earlier version accepted always load.
    pub fn load_stored(source: ConfigSource) -> Result<Self, Vec<Finding>> {
        let load =
            |weighted_lists| Self::load_files(source, None, FileOrigin::Stored, weighted_lists);
        load(WeightedLists::Absolute).or_else(|_| load(WeightedLists::Ignored))
    }

    /// Whether `files` load only under the rules of an earlier version.
    pub fn needs_earlier_rules(files: &[ConfigFile]) -> bool {
        Self::load(files).is_err() && Self::load_stored(ConfigSource::from_files(files)).is_ok()
    }

    fn load_files(
        source: ConfigSource,
        previous: Option<&Self>,
        origin: FileOrigin,
        weighted_lists: WeightedLists,
    ) -> Result<Self, Vec<Finding>> {
        let mut diagnostics = Diagnostics::default();
        let properties = PropertyIndex::new(source.parse_properties(&mut diagnostics));
        // Validation would report the properties of an unparsable file as missing.
        diagnostics.ensure_no_errors()?;

        let mut global = GlobalConfig {
            weighted_lists,
            ..GlobalConfig::from_properties(&properties.view_global(), &mut diagnostics)
        };
        if source.is_builtin() {
            global.calculator = Calculator::AllResources;
            global.acls_enabled = false;
        }
        let config = Self::from_properties(properties, global, &mut diagnostics);
        let hierarchy = &config.hierarchy;
        let empty_totals = BTreeMap::new();

        validate::validate_names(hierarchy, &mut diagnostics);
        validate::validate_siblings(hierarchy, &mut diagnostics);
        validate::validate_absolute_capacities(hierarchy, &empty_totals, &mut diagnostics);
        config
            .mapping_rules
            .validate_targets(hierarchy, &mut diagnostics);
        auto_creation::validate_templates(hierarchy, &mut diagnostics);
        if origin == FileOrigin::New {
            validate_priority_acls(&hierarchy.properties, &mut diagnostics);
        }
        lint::lint_properties(hierarchy, &mut diagnostics);
        if !diagnostics.has_errors() {
            let table = CapacityTable::new(hierarchy, &empty_totals);
            lint::lint_effective_values(hierarchy, &table, &mut diagnostics);
        } else if let Some(previous) = previous.filter(|previous| !previous.is_builtin()) {
            validate::validate_refresh(&previous.hierarchy, hierarchy, &mut diagnostics);
        }
        diagnostics.ensure_no_errors()?;

        Ok(Self {
            diagnostics: diagnostics.into_sorted_list().into(),
            ..config
        })
    }

    fn from_properties(
        properties: PropertyIndex,
        global: GlobalConfig,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let tree = build_tree(&properties, &global, diagnostics);
        let mapping_rules = MappingRules::from_properties(&properties.view_global(), diagnostics);

        Self {
            hierarchy: QueueHierarchy {
                global: global.into(),
                properties: properties.into(),
                tree,
            },
            mapping_rules: mapping_rules.into(),
            diagnostics: [].into(),
        }
    }

    /// Returns a copy to which [`Self::create_leaf`] has added `leaf_paths`, in that order.
    pub fn with_auto_created(&self, leaf_paths: &[Arc<str>]) -> Self {
        let mut config = self.clone();
        for path in leaf_paths {
            config.create_leaf(path);
        }
        config
    }

    /// Auto-creates the leaf at `path` and its missing ancestors, unless it exists or cannot be created.
    pub fn create_leaf(&mut self, path: &str) {
        for queue in auto_creation::build_missing_queues(&self.hierarchy, path).unwrap_or_default()
        {
            self.hierarchy.tree.push_queue(queue);
        }
    }

    /// Adds one auto-created queue again. Queues must be restored in the order of their ids.
    pub fn restore_queue(&mut self, stored: StoredQueue) {
        if let Some(queue) = auto_creation::build_stored_queue(&self.hierarchy, stored) {
            self.hierarchy.tree.push_queue(queue);
        }
    }

    /// Removes the queue `id` and its descendants, if it is an auto-created queue. Returns their paths.
    pub fn remove_queue(&mut self, id: QueueId) -> Vec<Arc<str>> {
        if id < FIRST_AUTO_CREATED_ID {
            return Vec::new();
        }
        self.hierarchy.tree.remove_subtree(id)
    }

    /// Removes the auto-created leaf at `path`, and the auto-created ancestors that have no other leaf. Returns the
    /// ids of the removed queues.
    pub fn remove_leaf(&mut self, path: &str) -> Vec<QueueId> {
        let tree = &self.hierarchy.tree;
        let leaf = tree.get(path).filter(|queue| queue.is_leaf);
        let removed_ids: Vec<_> = leaf
            .into_iter()
            .flat_map(|leaf| tree.iter_ancestors(leaf))
            .take_while(|queue| queue.is_auto_created && tree.count_children(queue) <= 1)
            .map(|queue| queue.id)
            .collect();

        if let Some(&subtree_id) = removed_ids.last() {
            self.remove_queue(subtree_id);
        }
        removed_ids
    }

    /// Checks that `next` may replace this configuration in a running gateway, by Hadoop's rules for a refresh.
    pub fn check_refresh(
        &self,
        next: &Self,
        totals: &BTreeMap<String, Resources>,
    ) -> Result<(), Vec<Finding>> {
        let mut diagnostics = Diagnostics::default();
        if !self.is_builtin() {
            validate::validate_refresh(&self.hierarchy, &next.hierarchy, &mut diagnostics);
            validate::validate_absolute_capacities(&next.hierarchy, totals, &mut diagnostics);
        }
        diagnostics.ensure_no_errors()
    }

    /// Chooses the leaf for a job. The caller enforces the application limits.
    pub fn place_job(&self, request: &PlacementRequest) -> Result<Placement, PlacementError> {
        placement::place_job(&self.hierarchy, &self.mapping_rules, request)
    }

    /// Whether this is [`QueueConfig::builtin`].
    pub fn is_builtin(&self) -> bool {
        self.hierarchy.global.is_builtin()
    }

    /// The warnings from loading.
    pub fn diagnostics(&self) -> &[Finding] {
        &self.diagnostics
    }

    pub fn resource_types(&self) -> &ResourceTypes {
        &self.hierarchy.global.resource_types
    }

    pub fn enforces_acls(&self) -> bool {
        self.hierarchy.global.acls_enabled
    }

    /// Returns the mode that a `schedgate.FULL_PATH.mode` property sets on `path` itself.
    pub fn get_own_mode(&self, path: &str) -> Option<EnforcementMode> {
        self.hierarchy.global.gateway.get_own_mode(path)
    }

    /// Returns the minimum quota usage of an application of `application_type` in the queue at `path`.
    pub fn find_application_size(&self, path: &str, application_type: &str) -> Option<&Resources> {
        let sizes = self.hierarchy.global.gateway.application_sizes();
        sizes.find_size(path, application_type)
    }

    /// Returns the value for `pb::Queue::application_sizes`.
    pub fn list_application_sizes(&self, path: &str) -> BTreeMap<String, pb::Resources> {
        let sizes = self.hierarchy.global.gateway.application_sizes();
        let resolved = sizes.resolve_sizes(path).into_iter();
        resolved
            .map(|(name, size)| (name.to_owned(), size.into()))
            .collect()
    }

    /// Whether any property sets the mode `observe`.
    pub fn has_observed_queues(&self) -> bool {
        self.hierarchy.global.gateway.has_observed_queues()
    }

    /// Whether any property sets `preemptible`.
    pub fn has_preemptible_queues(&self) -> bool {
        self.hierarchy.global.gateway.has_preemptible_queues()
    }

    /// Whether queues have a guaranteed and a maximum capacity of the resource with the canonical name `name`.
    pub fn divides_resource(&self, name: &str) -> bool {
        let mut names = self.hierarchy.global.iter_resource_names();
        self.is_builtin() || names.any(|divided_name| divided_name == name)
    }

    pub fn calculator(&self) -> &Calculator {
        &self.hierarchy.global.calculator
    }

    pub fn minimum_allocation(&self) -> &Resources {
        &self.hierarchy.global.minimum_allocation
    }

    /// Returns the maximum number of unfinished jobs across all queues.
    pub fn get_max_applications(&self) -> Option<i64> {
        if self.is_builtin() {
            None
        } else {
            Some(self.hierarchy.global.max_applications)
        }
    }

    /// Returns the maximum number of jobs that `user` may run concurrently across all queues.
    pub fn get_user_max_parallel_apps(&self, user: &str) -> Option<i64> {
        let global = &self.hierarchy.global;
        global
            .max_parallel_apps_by_user
            .get(user)
            .copied()
            .or(global.max_parallel_apps_per_user)
    }

    /// Whether [`Self::get_user_max_parallel_apps`] is the same in both for every user.
    pub fn has_same_user_job_limits(&self, other: &Self) -> bool {
        let (own, other) = (&self.hierarchy.global, &other.hierarchy.global);
        own.max_parallel_apps_per_user == other.max_parallel_apps_per_user
            && own.max_parallel_apps_by_user == other.max_parallel_apps_by_user
    }

    pub fn count_queues(&self) -> usize {
        self.hierarchy.tree.count_queues()
    }

    /// Iterates in the order of ids, so each queue is after its parent.
    pub fn iter_queues(&self) -> impl Iterator<Item = &Queue> {
        self.hierarchy.tree.iter_queues()
    }

    pub fn iter_queues_from(&self, first_id: QueueId) -> impl Iterator<Item = &Queue> {
        self.hierarchy.tree.iter_queues_from(first_id)
    }

    /// Iterates over the auto-created leaves and parents, oldest first.
    pub fn iter_auto_created(&self) -> impl Iterator<Item = &Queue> {
        self.iter_queues_from(FIRST_AUTO_CREATED_ID)
    }

    /// Iterates over the queues that were auto-created since this configuration was cloned from `original`.
    pub fn iter_created_since(&self, original: &Self) -> impl Iterator<Item = &Queue> + use<'_> {
        self.iter_queues_from(original.hierarchy.tree.next_auto_created_id())
    }

    /// Returns the paths of the auto-created leaves, oldest first.
    pub fn list_auto_created_leaves(&self) -> Vec<Arc<str>> {
        let leaves = self.iter_auto_created().filter(|queue| queue.is_leaf);
        leaves.map(|leaf| leaf.path.clone()).collect()
    }

    pub fn get_parent(&self, queue: &Queue) -> Option<&Queue> {
        self.hierarchy.tree.get_parent(queue)
    }

    pub fn iter_children(&self, parent: &Queue) -> impl Iterator<Item = &Queue> {
        self.hierarchy.tree.iter_children(parent)
    }

    pub fn get_queue(&self, full_path: &str) -> Option<&Queue> {
        self.hierarchy.tree.get(full_path)
    }

    /// Looks up a queue by full path, or by an unambiguous short name.
    pub fn find_queue(&self, name: &str) -> Result<&Queue, Error> {
        let tree = &self.hierarchy.tree;
        if let Some(queue) = tree.find_queue(name) {
            return Ok(queue);
        }

        match tree.ensure_unambiguous(name) {
            Ok(()) => Err(Error::not_found("queue", name)),
            Err(message) => Err(Error::invalid("queue", "AMBIGUOUS_QUEUE", message)),
        }
    }

    /// Whether the ACLs of `queue` and its ancestors allow `user` to submit.
    pub fn allows_submission(&self, queue: &Queue, user: &str, groups: &[String]) -> bool {
        super::placement::allows_submission(&self.hierarchy, queue, user, groups)
    }

    /// Whether an `acl_administer_queue` of the queue at `path`, or of an ancestor, lists `user` or one of `groups`.
    /// `*`, which Hadoop's default file has, is ignored, as is every ACL while `yarn.acl.enable` is false.
    pub fn is_administrator(&self, path: &str, user: &str, groups: &[String]) -> bool {
        if !self.hierarchy.global.acls_enabled {
            return false;
        }

        iter_ancestors(path)
            .filter_map(|ancestor_path| {
                self.get_queue(ancestor_path)?
                    .attributes
                    .administer_acl
                    .as_ref()
            })
            .any(|acl| acl.has_principals() && acl.allows_user(user, groups))
    }

    /// Returns a copy whose tree is rebuilt, with every sibling in a class of its own.
    #[cfg(test)]
    pub(super) fn rebuild_ungrouped(&self) -> Self {
        let mut config = self.clone();
        config.hierarchy.tree = super::tree::QueueTree::new(super::children::Grouping::Disabled);
        for queue in self.iter_queues() {
            config.hierarchy.tree.push_queue(queue.clone());
        }
        config
    }

    pub(super) fn hierarchy(&self) -> &QueueHierarchy {
        &self.hierarchy
    }
}
