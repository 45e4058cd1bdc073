//! Checks a value against compiled rules, paying for each step from a budget.
//!
//! A schema and a value that are each small can take exponential time together, and the `jsonschema` crate has no
//! way to count its work or to be stopped halfway. That is why this walk is not left to it. It is the oracle in
//! `tests/tests/fuzzed`.

use foldhash::HashMap;
use mcpwire_core::Kind;
use simd_json::{Node, StaticNode};

use super::Mismatch;
use super::budget::{Budget, Exhausted};
use super::fault::{self, shown};
use super::rules::{Assertion, Id, Members, ROOT, Rule, Rules, Subschema, Types};
use super::tape::Item;
use super::variants::Variant;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Valid,
    /// Valid, but an object with `properties` has a member that is not among them. It may be an alias.
    ValidWithExtras,
    Invalid,
}

impl Rules {
    #[inline]
    pub(super) fn verdict(&self, tape: &[Node<'_>], budget: &mut Budget) -> Result<Verdict, Mismatch> {
        let mut walk = Walk::new(self, tape, budget, 0);
        Ok(match (walk.inner(ROOT, walk.root).map_err(|why| walk.refusal(why))?, walk.has_extras) {
            (true, false) => Verdict::Valid,
            (true, true) => Verdict::ValidWithExtras,
            (false, _) => Verdict::Invalid,
        })
    }

    /// The first few faults of a value that is invalid.
    #[cold]
    pub(super) fn faults(&self, tape: &[Node<'_>], budget: &mut Budget) -> Mismatch {
        let mut walk = Walk::new(self, tape, budget, MOST_FAULTS);
        match walk.inner(ROOT, walk.root) {
            Err(exhausted) if walk.faults.is_empty() => walk.refusal(exhausted),
            _ => Mismatch(walk.faults.join("; ")),
        }
    }
}

struct Walk<'w, 'v> {
    rules: &'w Rules,
    root: Item<'v>,
    budget: &'w mut Budget,
    /// Where the stack stood when the walk began.
    stack_base: usize,
    /// How many subschemas are being applied, one inside another.
    depth: usize,
    /// The schema resources that have been entered, outermost first. Only dynamic references need them.
    scope: Vec<usize>,
    has_extras: bool,
    /// The innermost value whose check ran out of budget.
    stopped_at: Option<Item<'v>>,
    faults: Vec<String>,
    /// How many more faults to word. At 0, a subschema is left at its first fault.
    wanted: usize,
    /// How many branches of `anyOf` and `oneOf` have been explained.
    explained: usize,
    references: usize,
    /// Only what serde itself refuses is a fault.
    as_serde: bool,
    /// Whether a fault has been met that serde may not see.
    met_constraint: bool,
    /// Whether a subschema took the value at an address, and found extras in it.
    known: Option<HashMap<Visit, (bool, bool)>>,
}

/// A subschema, the address of a value, and [`Walk::as_serde`].
type Visit = (Id, usize, bool);

type Checked = Result<bool, Exhausted>;

/// Leaves a loop over checks at the first that fails, unless more faults are wanted.
macro_rules! require {
    ($walk:ident, $is_valid:ident, $check:expr) => {
        if !$check? {
            $is_valid = false;
            if $walk.wanted == 0 {
                return Ok(false);
            }
        }
    };
}

impl<'w, 'v> Walk<'w, 'v> {
    #[inline]
    fn new(rules: &'w Rules, tape: &'v [Node<'v>], budget: &'w mut Budget, wanted: usize) -> Self {
        let (scope, has_extras, stopped_at, faults, explained, references, known) = Default::default();
        let (root, stack_base) = (Item::Nodes(tape), stack_position());
        Self {
            rules,
            root,
            budget,
            stack_base,
            depth: 0,
            scope,
            has_extras,
            stopped_at,
            faults,
            wanted,
            explained,
            references,
            as_serde: false,
            met_constraint: false,
            known,
        }
    }

    /// Checks a value that the subschemas around it have not looked into.
    #[inline(always)]
    fn inner(&mut self, id: Id, item: Item<'v>) -> Checked {
        if self.passes_as_leaf(id, item) { Ok(true) } else { self.descend(id, item) }
    }

    /// Most values are valid scalars with a type and perhaps bounds, which need none of the walk's state.
    #[inline(always)]
    fn passes_as_leaf(&mut self, id: Id, item: Item<'v>) -> bool {
        let (schema, node) = (&self.rules.subschemas[id], item.node());
        schema.is_leaf
            && schema.types.admits(node)
            && schema.can_hold(node)
            && self.budget.spend(1 + schema.rules.len()).is_ok()
            && schema.rules.iter().all(|rule| matches!(rule, Rule::Assert(bound) if matches!(bound.holds(item, self.budget), Ok(true))))
    }

    fn descend(&mut self, id: Id, item: Item<'v>) -> Checked {
        let checked = self.check(id, item, &mut Evaluated::default());
        checked.inspect_err(|_| _ = self.stopped_at.get_or_insert(item))
    }

    #[cold]
    fn refusal(&self, why: Exhausted) -> Mismatch {
        let place =
            self.stopped_at.and_then(|item| fault::path(self.root, item, &mut Budget::for_value(0)).ok());
        Mismatch::at(&place.unwrap_or_default(), &why.to_string())
    }

    #[inline]
    fn check(&mut self, id: Id, item: Item<'v>, outer: &mut Evaluated) -> Checked {
        let schema = &self.rules.subschemas[id];
        self.budget.spend(1 + schema.rules.len())?;
        if schema.is_option && matches!(item.node(), Node::Static(StaticNode::Null)) {
            return Ok(true);
        }
        if !schema.types.admits(item.node()) {
            return self.fail(item, &|value| wrong_type(value, schema.types));
        }
        Ok((schema.rules.is_empty() || self.apply_all(schema, item, outer)?)
            && (schema.can_hold(item.node())
                || self.fail(item, &|_| "expected an integer that this field can hold".into())?))
    }

    fn apply_all(&mut self, schema: &Subschema, item: Item<'v>, outer: &mut Evaluated) -> Checked {
        self.depth += 1;
        if self.depth > SHALLOW
            && (self.depth > DEEPEST || stack_position().abs_diff(self.stack_base) > MOST_STACK)
        {
            return Err(Exhausted::Depth);
        }
        let mut own = Evaluated::default();
        if schema.has_unevaluated || outer.is_kept() {
            own = Evaluated::of(item, self.budget)?;
        }
        let (had_extras, entered) = (self.has_extras, self.scope.len());
        if !self.rules.anchors.is_empty() && self.scope.last() != Some(&schema.resource) {
            self.scope.push(schema.resource);
        }
        let mut is_valid = true;
        for rule in &schema.rules {
            is_valid &= match rule {
                Rule::Assert(assertion) => {
                    assertion.holds(item, self.budget)? || self.breaks(schema, assertion, item)?
                }
                Rule::Members(members) => self.members(members, item, &mut own)?,
                Rule::Elements { prefix, rest } => self.elements(prefix, *rest, item, &mut own)?,
                Rule::Reference(target) => self.reference(*target, item, &mut own)?,
                Rule::Any(branches) if schema.is_in_order && !self.as_serde => {
                    self.first_fitting(branches, item, &mut own)?
                }
                Rule::Any(branches) => self.branches(branches, false, item, &mut own)?,
                Rule::One(branches) => self.branches(branches, !self.as_serde, item, &mut own)?,
                rare => self.apply(rare, item, &mut own)?,
            };
            if !is_valid && self.wanted == 0 {
                break;
            }
        }
        self.scope.truncate(entered);
        self.depth -= 1;
        match is_valid {
            true => outer.add(&own),
            false => self.has_extras = had_extras,
        }
        Ok(is_valid)
    }

    #[inline(never)]
    fn apply(&mut self, rule: &Rule, item: Item<'v>, own: &mut Evaluated) -> Checked {
        let mut is_valid = true;
        match *rule {
            Rule::All(ref parts) => {
                for &part in parts {
                    require!(self, is_valid, self.check(part, item, own));
                }
            }
            Rule::Names(id) => {
                for (name, _) in item.members() {
                    require!(self, is_valid, self.inner(id, Item::Name(name)));
                }
            }
            Rule::Dependent(ref name, id) if self.has_member(item, name)? => {
                return self.check(id, item, own);
            }
            Rule::Contains { schema, min, max, evaluates } if item.kind() == Kind::Array => {
                let mut found = 0;
                for (index, element) in item.elements().enumerate() {
                    if self.quietly(schema, element, &mut Evaluated::default())? {
                        found += 1;
                        own.set_if(evaluates, index);
                    }
                }
                let amount = if found < min { "few" } else { "many" };
                let complaint = |value: &str| format!("{value} has too {amount} items that match `contains`");
                return Ok((min..=max).contains(&found) || self.fail(item, &complaint)?);
            }
            Rule::Not(id) if self.quietly(id, item, &mut Evaluated::default())? => {
                return self.fail(item, &|value| format!("{value} is ruled out by `not`"));
            }
            Rule::If { condition, then, otherwise } => {
                let next = if self.quietly(condition, item, own)? { then } else { otherwise };
                return next.map_or(Ok(true), |next| self.check(next, item, own));
            }
            Rule::Dynamic { ref anchor, fallback } => {
                self.budget.spend(self.scope.len() * (2 + anchor.len() / 16))?;
                let outermost =
                    self.scope.iter().find_map(|&resource| self.rules.anchors[resource].get(anchor));
                return self.check(outermost.copied().unwrap_or(fallback), item, own);
            }
            Rule::Unevaluated(kind, id) if item.kind() == kind => {
                for (index, value) in item.values().enumerate() {
                    if !own.has(index) {
                        require!(self, is_valid, self.inner(id, value));
                    }
                    own.set_if(true, index);
                }
            }
            _ => {}
        }
        Ok(is_valid)
    }

    /// Scalars and `required` come first, so that the wrong branch of a tagged union fails before it descends.
    fn members(&mut self, members: &Members, item: Item<'v>, own: &mut Evaluated) -> Checked {
        let (mut is_valid, mut required, mut has_containers) = (true, 0, false);
        for containers in [false, true] {
            for (index, (name, value)) in item.members().enumerate() {
                self.budget.read(name)?;
                has_containers |= value.is_container();
                if containers && !value.is_container() {
                    continue;
                }
                let property = members.find(name, index);
                required += usize::from(property.is_some_and(|property| property.is_required));
                if containers != value.is_container() {
                    continue;
                }
                let mut schema = property.and_then(|property| property.schema);
                let mut is_matched = false;
                for (pattern, id) in &members.patterns {
                    if pattern.is_match(name, self.budget)? {
                        is_matched = true;
                        require!(self, is_valid, self.inner(*id, value));
                    }
                }
                if schema.is_none() && !is_matched {
                    self.has_extras |= !members.named.is_empty();
                    schema = members.rest;
                }
                own.set_if(is_matched || schema.is_some(), index);
                require!(self, is_valid, schema.map_or(Ok(true), |schema| self.inner(schema, value)));
            }
            if !containers && required < members.required && item.kind() == Kind::Object {
                require!(self, is_valid, self.missing(members, item));
            }
            if !has_containers {
                break;
            }
        }
        Ok(is_valid)
    }

    #[cold]
    fn missing(&mut self, members: &Members, item: Item<'v>) -> Checked {
        for property in &members.named {
            if self.wanted == 0 {
                break;
            }
            self.budget.spend(1)?;
            if property.is_required && !self.has_member(item, &property.name)? {
                self.fail(item, &|_| {
                    format!("{} is a required property", shown(Item::Name(&property.name)))
                })?;
            }
        }
        Ok(false)
    }

    fn elements(&mut self, prefix: &[Id], rest: Option<Id>, item: Item<'v>, own: &mut Evaluated) -> Checked {
        let mut is_valid = true;
        for (index, element) in item.elements().enumerate() {
            let Some(schema) = prefix.get(index).copied().or(rest) else { break };
            own.set_if(true, index);
            require!(self, is_valid, self.inner(schema, element));
        }
        Ok(is_valid)
    }

    /// Branches that share a recursive part would check it again at each level. Once references have become
    /// frequent, their verdicts are therefore remembered.
    fn reference(&mut self, target: Id, item: Item<'v>, own: &mut Evaluated) -> Checked {
        self.references += 1;
        let depends_on_the_walk = self.wanted > 0 || own.is_kept() || !self.scope.is_empty();
        if self.references < FEW_REFERENCES || !item.is_container() || depends_on_the_walk {
            return self.check(target, item, own);
        }
        self.budget.spend(8)?;
        let key = (target, item.address(), self.as_serde);
        if let Some(&(is_valid, has_extras)) = self.known.get_or_insert_default().get(&key) {
            self.has_extras |= has_extras;
            self.met_constraint |= !is_valid;
            return Ok(is_valid);
        }
        let had_extras = std::mem::take(&mut self.has_extras);
        let is_valid = self.check(target, item, own)?;
        let known = self.known.get_or_insert_default();
        if known.len() == MOST_KNOWN {
            known.clear();
        }
        known.insert(key, (is_valid, self.has_extras));
        self.has_extras |= had_extras;
        Ok(is_valid)
    }

    fn branches(&mut self, branches: &[Id], only_one: bool, item: Item<'v>, own: &mut Evaluated) -> Checked {
        let mut passed = 0;
        for &branch in branches {
            passed += usize::from(self.quietly(branch, item, own)?);
            if passed > 0 && !only_one && !own.is_kept() {
                break;
            }
            if passed > 1 && only_one {
                return self
                    .fail(item, &|value| format!("{value} is valid under more than one branch of `oneOf`"));
            }
        }
        if passed == 0 && self.wanted > 0 { self.explain(branches, item) } else { Ok(passed > 0) }
    }

    /// The handler gets the first variant that serde can decode, so no later branch may excuse its constraints.
    fn first_fitting(&mut self, branches: &[Id], item: Item<'v>, own: &mut Evaluated) -> Checked {
        for (index, &branch) in branches.iter().enumerate() {
            let met_before = std::mem::take(&mut self.met_constraint);
            let is_valid = self.quietly(branch, item, own)?;
            let may_fit = self.met_constraint && index + 1 < branches.len();
            self.met_constraint |= met_before;
            if is_valid {
                // `unevaluated*` counts what the later branches take, too.
                for &later in branches[index + 1..].iter().take(if own.is_kept() { usize::MAX } else { 0 }) {
                    self.quietly(later, item, own)?;
                }
                return Ok(true);
            }
            if may_fit && self.fits(branch, item)? {
                return if self.wanted > 0 { self.explain(&[branch], item) } else { Ok(false) };
            }
        }
        if self.wanted > 0 { self.explain(branches, item) } else { Ok(false) }
    }

    #[cold]
    fn fits(&mut self, id: Id, item: Item<'v>) -> Checked {
        self.as_serde = true;
        let fits = self.quietly(id, item, &mut Evaluated::default());
        self.as_serde = false;
        fits
    }

    /// The verdict on a value for which `assertion` does not hold.
    #[cold]
    fn breaks(&mut self, schema: &Subschema, assertion: &Assertion, item: Item<'v>) -> Checked {
        let is_constraint = schema.serde_ignores(assertion);
        self.met_constraint |= is_constraint;
        Ok(self.as_serde && is_constraint || self.fail(item, &|value| assertion.complaint(value))?)
    }

    /// "Matches none of the branches" tells a model nothing, and what each branch wanted does.
    #[cold]
    fn explain(&mut self, branches: &[Id], item: Item<'v>) -> Checked {
        match self.rules.variant(branches, item, self.budget)? {
            Some(Variant::Named(branch)) => return self.inner(branch, item).map(|_| false),
            Some(Variant::Unknown(tag, names)) => {
                return self.fail(tag, &|tag| format!("{tag} is not one of {names}"));
            }
            Some(Variant::Untagged(complaint)) => return self.fail(item, &|_| complaint.clone()),
            None => {}
        }
        let (start, wanted) = (self.faults.len(), self.wanted);
        for &branch in branches {
            if self.explained < MOST_EXPLAINED {
                (self.explained, self.wanted) = (self.explained + 1, 1);
                self.inner(branch, item)?;
            }
        }
        self.wanted = wanted;
        let mut alternatives = self.faults.split_off(start);
        alternatives.dedup();
        if alternatives.is_empty() {
            return self
                .fail(item, &|value| format!("{value} is none of the alternatives that the schema allows"));
        }
        self.faults.push(Mismatch::new(alternatives.join(", or ")).0);
        self.wanted -= 1;
        Ok(false)
    }

    /// Checks a subschema whose failure is not itself a fault.
    #[inline]
    fn quietly(&mut self, id: Id, item: Item<'v>, own: &mut Evaluated) -> Checked {
        let wanted = std::mem::take(&mut self.wanted);
        let checked = self.check(id, item, own);
        self.wanted = wanted;
        checked
    }

    fn has_member(&mut self, item: Item<'v>, name: &str) -> Checked {
        self.budget.spend(item.len() * (1 + name.len() / 16))?;
        Ok(item.members().any(|(present, _)| present == name))
    }

    /// Always gives `false`. `complaint` gets the start of the value as JSON.
    fn fail(&mut self, item: Item<'v>, complaint: &dyn Fn(&str) -> String) -> Checked {
        if self.wanted > 0 {
            let place = fault::path(self.root, item, self.budget)?;
            self.faults.push(Mismatch::at(&place, &complaint(&shown(item))).0);
            self.wanted -= 1;
        }
        Ok(false)
    }
}

#[inline]
fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(&marker).addr()
}

fn wrong_type(value: &str, types: Types) -> String {
    let names: Vec<_> = types.names().map(|name| format!("\"{name}\"")).collect();
    match names.is_empty() {
        true => "the schema does not allow it".into(),
        false => format!("{value} is not of type {}", names.join(" or ")),
    }
}

/// A bit for each member or element that a subschema has checked. It is empty unless `unevaluated*` will ask.
#[derive(Default)]
struct Evaluated(Vec<u64>);

impl Evaluated {
    fn of(item: Item<'_>, budget: &mut Budget) -> Result<Self, Exhausted> {
        budget.spend(4 + item.len())?;
        Ok(Self(vec![0; item.len().div_ceil(64)]))
    }

    #[inline]
    fn is_kept(&self) -> bool {
        !self.0.is_empty()
    }

    fn has(&self, index: usize) -> bool {
        self.0[index / 64] & 1 << (index % 64) != 0
    }

    #[inline]
    fn set_if(&mut self, is_evaluated: bool, index: usize) {
        if let Some(word) = self.0.get_mut(index / 64) {
            *word |= u64::from(is_evaluated) << (index % 64);
        }
    }

    #[inline]
    fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }
}

/// Nesting is limited in bytes, not levels, because an unoptimised build takes several times as much for a level.
const MOST_STACK: usize = 768 << 10;
/// Up to this depth the stack is not measured. AddressSanitizer moves locals off it, so their addresses mislead.
const SHALLOW: usize = 64;
/// Ends the nesting where those addresses never would.
const DEEPEST: usize = 2048;
const MOST_FAULTS: usize = 8;
const MOST_EXPLAINED: usize = 64;
const FEW_REFERENCES: usize = 256;
const MOST_KNOWN: usize = 14_000;
