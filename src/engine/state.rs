//! The settings, functions and rules that all queries share.

use std::path::Path;
use std::sync::Arc;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{
    FunctionRegistry, SessionState, SessionStateBuilder, SessionStateDefaults,
};
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;

use super::dependencies;
use super::repairs::{KeepSortsOfOffsets, restrain};
use super::taps::{ForgetProperties, fence_pushdown};
use crate::config::Rules;
use crate::error::{ErrorKind, Result};
use crate::functions;
use crate::storage::{self, ColumnCache};

/// The engine's rules whose work `subquery` does before the others, or `planner` after.
const REPLACED_RULES: [&str; 5] = [
    "common_sub_expression_eliminate",
    "decorrelate_lateral_join",
    "rewrite_set_comparison",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
];

/// Unbounded, one merge of spill files takes all the memory that is free.
const SPILL_MERGE_FAN_IN: usize = 8;

/// A state with no file formats, table functions or local object store: SQL
/// reaches only the tables that the catalog hands it.
pub(super) fn new(spill_dir: &Path, cache: Arc<ColumnCache>, rules: Rules) -> Result<SessionState> {
    std::fs::create_dir_all(spill_dir).map_err(|error| {
        let folder = spill_dir.display();
        ErrorKind::System.error(format!("Cannot create the spill folder {folder}: {error}"))
    })?;
    let disk = DiskManagerBuilder::default()
        .with_mode(DiskManagerMode::Directories(vec![spill_dir.to_owned()]))
        .with_max_spill_merge_fan_in(SPILL_MERGE_FAN_IN);
    let runtime = RuntimeEnvBuilder::new()
        .with_disk_manager_builder(disk)
        .build_arc()?;
    runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
    storage::register_store(&runtime)?;

    let mut state = SessionStateBuilder::new()
        .with_config(
            config()
                .with_extension(cache)
                .with_extension(Arc::new(rules)),
        )
        .with_runtime_env(runtime)
        .with_scalar_functions(SessionStateDefaults::default_scalar_functions())
        .with_aggregate_functions(SessionStateDefaults::default_aggregate_functions())
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .with_optimizer_rules(optimizer_rules())
        .with_physical_optimizer_rules(physical_rules())
        .build();
    functions::register(&mut state)?;
    // The first planner that accepts an expression wins, so these come last.
    for planner in SessionStateDefaults::default_expr_planners() {
        state.register_expr_planner(planner)?;
    }
    Ok(state)
}

fn config() -> SessionConfig {
    let mut config = SessionConfig::new()
        .with_create_default_catalog_and_schema(false)
        // One file for each batch that an exchange spills. Its reader would otherwise
        // wait for an unfinished file, whose writer is waiting for the reader.
        .set_usize("datafusion.execution.max_spill_file_size_bytes", 1);
    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    // Each partition of each sort holds this much, however few its rows.
    options.execution.sort_spill_reservation_bytes = 1 << 20;
    // The check also fails on a column that is merely less nullable than planned.
    options.execution.skip_physical_aggregate_schema_check = true;
    // Integer keys within this range index an array of at most 1 MiB, unhashed.
    options.execution.perfect_hash_join_small_build_threshold = 1 << 18;
    // Its table of the top groups panics on some inputs.
    options.optimizer.enable_topk_aggregation = false;
    // `joins` has chosen each join's sides, from better estimates.
    options.optimizer.join_reordering = false;
    config
}

fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    rules.retain(|rule| !REPLACED_RULES.contains(&rule.name()));
    rules
        .into_iter()
        .map(restrain)
        .flat_map(dependencies::hide_from)
        .collect()
}

fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    // That rule reads statistics, which do not pass through ours.
    let selection = rules
        .iter()
        .position(|rule| rule.name() == "join_selection");
    rules.insert(
        selection.map_or(0, |position| position + 1),
        Arc::new(ForgetProperties),
    );
    // After the first rule, which protects the query's own sort.
    rules.insert(1, Arc::new(KeepSortsOfOffsets));
    rules.into_iter().map(fence_pushdown).collect()
}
