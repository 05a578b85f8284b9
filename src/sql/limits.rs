//! How large a statement may be. Past these it is refused before it costs much.

pub const MAX_STATEMENT_BYTES: usize = 8 << 20;

/// Words, literals and symbols.
pub(super) const MAX_TOKENS: usize = 1_000_000;

/// Levels of brackets, operators, calls, subqueries and joins. The engine walks
/// a plan recursively, so this bounds its stack.
pub(super) const MAX_DEPTH: usize = 500;

/// Calls within calls, which the engine takes cubic time to plan.
pub(super) const MAX_CALL_DEPTH: usize = 128;

/// Expressions, once views, `WITH` queries and aliases are written out. Each of
/// those can double a plan.
pub(super) const MAX_PLAN_PARTS: usize = 1_000_000;

/// What a table or a subquery counts for among [`MAX_PLAN_PARTS`].
pub(super) const RELATION_PARTS: usize = 50;

/// Columns, keys, arguments and the like. Each is compared with the others, so
/// their cost is not linear. Lists of values are bounded only by [`MAX_TOKENS`].
pub(super) const MAX_LIST: usize = 10_000;

pub(super) const MAX_VIEW_CHAIN: usize = 64;

pub(super) const MAX_GROUPING_SETS: usize = 4096;

pub(super) const MAX_NAME_CHARS: usize = 1024;
