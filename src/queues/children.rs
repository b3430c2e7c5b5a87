//! The children of one parent, grouped into classes of equal configured capacity. Auto-created queues derive from a few
//! templates, so the cost of a calculation over the classes is independent of the number of queues.

use std::sync::{Arc, OnceLock};

use imbl::{OrdSet, Vector};

use super::{
    label_capacity::LabelCapacity,
    queue::{Queue, QueueId, QueueKind},
    repeated_sum::add_repeatedly,
};
use crate::resources::Resources;

/// Which siblings of equal capacity form one class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grouping {
    /// Only consecutive siblings. Legacy mode needs this, because its 32-bit sums depend on the order.
    Consecutive,
    /// Also any siblings from flexible auto-creation, where leaves and parents can alternate.
    Interleaved,
    /// Every sibling is its own class.
    #[cfg(test)]
    Disabled,
}

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Children {
    ids: OrdSet<QueueId>,
    auto_created_count: usize,
    /// Sorted by label.
    by_label: Vec<Arc<LabelSiblings>>,
}

impl Children {
    pub fn ids(&self) -> &OrdSet<QueueId> {
        &self.ids
    }

    pub fn auto_created_count(&self) -> usize {
        self.auto_created_count
    }

    /// Returns the children that have a capacity for `label`, and the label's index among those of all children.
    pub fn find_label(&self, label: &str) -> Option<(usize, &LabelSiblings)> {
        let index = self.search_label(label).ok()?;
        Some((index, &self.by_label[index]))
    }

    /// The id of `child` must exceed those of the other children.
    pub fn push_child(&mut self, child: &Queue, grouping: Grouping) {
        self.ids.insert(child.id);
        self.auto_created_count += usize::from(child.is_auto_created);

        for capacity in &child.attributes.capacities {
            let index = self.search_label(&capacity.label).unwrap_or_else(|index| {
                let siblings = LabelSiblings::new(capacity.label.clone(), grouping);
                self.by_label.insert(index, Arc::new(siblings));
                index
            });
            Arc::make_mut(&mut self.by_label[index]).push_member(child, capacity);
        }
    }

    pub fn remove_child(&mut self, child: &Queue) {
        self.ids.remove(&child.id);
        self.auto_created_count -= usize::from(child.is_auto_created);

        for capacity in &child.attributes.capacities {
            if let Ok(index) = self.search_label(&capacity.label) {
                Arc::make_mut(&mut self.by_label[index]).remove_member(child, capacity);
            }
        }
    }

    fn search_label(&self, label: &str) -> Result<usize, usize> {
        self.by_label
            .binary_search_by(|siblings| (*siblings.label).cmp(label))
    }
}

/// Siblings with equal configured capacities for one label. Never empty.
#[derive(Clone, Debug)]
pub struct SiblingClass {
    pub capacity: LabelCapacity,
    pub is_auto_created: bool,
    /// Whether other interleaved classes can have members between the members of this one.
    pub is_interleaved: bool,
    /// In ascending order.
    pub member_ids: Vector<QueueId>,
}

impl SiblingClass {
    /// Returns the number of members whose id is less than `id`.
    pub fn count_members_before(&self, id: QueueId) -> usize {
        let (Ok(count) | Err(count)) = self.member_ids.binary_search(&id);
        count
    }

    fn can_merge(&self, other: &Self) -> bool {
        self.capacity == other.capacity && self.is_auto_created == other.is_auto_created
    }
}

/// The position of one queue in [`LabelSiblings`].
#[derive(Clone, Copy)]
pub struct MemberPosition {
    pub class_index: usize,
    pub member_index: usize,
}

/// The sums that legacy mode divides a parent's capacity by.
#[derive(Clone, Debug, Default)]
pub struct SiblingSums {
    /// Summed in the order of the siblings, as in Hadoop.
    pub weight: f32,
    pub absolute: Resources,
    pub auto_created_count: usize,
}

impl SiblingSums {
    fn add_class(&mut self, class: &SiblingClass) {
        let member_count = class.member_ids.len();
        if let Some(weight) = class.capacity.min.as_weight() {
            self.weight = add_repeatedly(self.weight, weight, member_count);
        }
        if let Some(resources) = class.capacity.min.as_absolute() {
            self.absolute += &resources.multiply_by(member_count as i64);
        }
        if class.is_auto_created {
            self.auto_created_count += member_count;
        }
    }
}

/// The children of one parent that have a capacity for one label.
#[derive(Clone, Debug)]
pub struct LabelSiblings {
    label: Arc<str>,
    grouping: Grouping,
    /// In the order of their members, followed by the interleaved classes.
    classes: Vector<Arc<SiblingClass>>,
    /// Unset after a removal, because a subtraction does not undo a rounded addition.
    sums: OnceLock<SiblingSums>,
}

impl LabelSiblings {
    fn new(label: Arc<str>, grouping: Grouping) -> Self {
        Self {
            label,
            grouping,
            classes: Vector::new(),
            sums: SiblingSums::default().into(),
        }
    }

    pub fn iter_classes(&self) -> impl Iterator<Item = &SiblingClass> {
        self.classes.iter().map(Arc::as_ref)
    }

    pub fn get_sums(&self) -> &SiblingSums {
        self.sums.get_or_init(|| {
            let mut sums = SiblingSums::default();
            for class in self.iter_classes() {
                sums.add_class(class);
            }
            sums
        })
    }

    /// `capacity` is that of `queue` for this label.
    pub fn find_member(&self, queue: &Queue, capacity: &LabelCapacity) -> Option<MemberPosition> {
        let class_index = if self.is_interleaved(queue) {
            self.find_interleaved_class(capacity)?
        } else {
            let search_result = self
                .classes
                .binary_search_by(|class| class.member_ids[0].cmp(&queue.id));
            search_result.map_or_else(|index| index.checked_sub(1), Some)?
        };

        let member_ids = &self.classes[class_index].member_ids;
        Some(MemberPosition {
            class_index,
            member_index: member_ids.binary_search(&queue.id).ok()?,
        })
    }

    fn is_interleaved(&self, queue: &Queue) -> bool {
        self.grouping == Grouping::Interleaved
            && queue.is_auto_created
            && queue.kind != QueueKind::ManagedLeaf
    }

    fn find_interleaved_class(&self, capacity: &LabelCapacity) -> Option<usize> {
        (0..self.classes.len())
            .rev()
            .take_while(|&index| self.classes[index].is_interleaved)
            .find(|&index| self.classes[index].capacity == *capacity)
    }

    fn push_member(&mut self, queue: &Queue, capacity: &LabelCapacity) {
        let new_class = SiblingClass {
            capacity: capacity.clone(),
            is_auto_created: queue.is_auto_created,
            is_interleaved: self.is_interleaved(queue),
            member_ids: Vector::unit(queue.id),
        };
        if let Some(sums) = self.sums.get_mut() {
            sums.add_class(&new_class);
        }

        let class_index = match self.grouping {
            #[cfg(test)]
            Grouping::Disabled => None,
            _ if new_class.is_interleaved => self.find_interleaved_class(capacity),
            _ => {
                let last_index = self.classes.len().checked_sub(1);
                last_index.filter(|&index| self.classes[index].can_merge(&new_class))
            }
        };
        match class_index {
            Some(index) => self.get_member_ids_mut(index).push_back(queue.id),
            None => self.classes.push_back(Arc::new(new_class)),
        }
    }

    fn remove_member(&mut self, queue: &Queue, capacity: &LabelCapacity) {
        let Some(position) = self.find_member(queue, capacity) else {
            return;
        };
        let index = position.class_index;
        self.sums.take();

        if self.classes[index].member_ids.len() > 1 {
            self.get_member_ids_mut(index).remove(position.member_index);
            return;
        }

        self.classes.remove(index);
        if (1..self.classes.len()).contains(&index)
            && self.classes[index - 1].can_merge(&self.classes[index])
        {
            let following_ids = self.classes.remove(index).member_ids.clone();
            self.get_member_ids_mut(index - 1).append(following_ids);
        }
    }

    fn get_member_ids_mut(&mut self, class_index: usize) -> &mut Vector<QueueId> {
        &mut Arc::make_mut(&mut self.classes[class_index]).member_ids
    }
}
