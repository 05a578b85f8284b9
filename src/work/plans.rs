//! Plans statements, and keeps the plans of recent queries.
//!
//! A kept plan serves only the same text, values, user and settings, and only
//! while every file, view and grant that it read is as it was. Results are never
//! kept, nor is a plan that holds the value of `NOW()`.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableType};
use moka::sync::Cache;

use super::{Parameter, Request};
use crate::engine::{Compiled, Engine};
use crate::error::Result;
use crate::session::Context;
use crate::sql::{Command, Planner, Reads, Statement};

/// A plan's size is not known, so its text stands in for it.
const CAPACITY_IN_TEXT_BYTES: u64 = 1 << 20;
const OVERHEAD_IN_TEXT_BYTES: usize = 1 << 10;
const FORGET_AFTER: Duration = Duration::from_secs(600);

pub(super) enum Plan {
    Query(Arc<Query>),
    Command(Box<Command>),
}

pub(super) struct Query {
    pub schema: SchemaRef,
    pub compiled: Compiled,
    pub load: Load,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Load {
    /// Reads no file, as a pool's `SELECT 1` or a look at `sys.jobs`. It never
    /// waits behind running queries.
    Trivial,
    /// Waits its turn, but is not worth a move to the engine's threads.
    Light,
    Heavy,
}

struct Kept {
    sql: String,
    parameters: Vec<Parameter>,
    context: Arc<Context>,
    reads: Reads,
    query: Arc<Query>,
}

pub(super) struct Plans {
    pub planner: Planner,
    engine: Arc<Engine>,
    hasher: RandomState,
    kept: Cache<u64, Arc<Kept>>,
}

impl Plans {
    pub fn new(planner: Planner, engine: Arc<Engine>) -> Self {
        let weigh = |_: &u64, kept: &Arc<Kept>| {
            let values: usize = kept.parameters.iter().map(Parameter::size).sum();
            u32::try_from(OVERHEAD_IN_TEXT_BYTES + kept.sql.len() + values).unwrap_or(u32::MAX)
        };
        let kept = Cache::builder()
            .max_capacity(CAPACITY_IN_TEXT_BYTES)
            .weigher(weigh)
            .time_to_idle(FORGET_AFTER);
        Self {
            planner,
            engine,
            hasher: RandomState::new(),
            kept: kept.build(),
        }
    }

    pub async fn plan(&self, request: &Request) -> Result<Plan> {
        let Request {
            sql,
            parameters,
            context,
            ..
        } = request;
        let key = self.hasher.hash_one((
            sql,
            parameters,
            &context.user,
            context.family,
            &context.default_schema,
        ));
        if let Some(kept) = self.kept.get(&key)
            && (&kept.sql, &kept.parameters, &kept.context) == (sql, parameters, context)
            && self.planner.is_current(context, &kept.reads).await
        {
            metrics::counter!("plan_cache_hits_total").increment(1);
            return Ok(Plan::Query(Arc::clone(&kept.query)));
        }
        let (query, reads) = match self.planner.plan(context, sql, parameters).await? {
            (Statement::Query(plan), reads) => (Arc::new(self.compile(*plan, context)?), reads),
            (Statement::Command(command), _) => return Ok(Plan::Command(command)),
        };
        if let Some(reads) = reads.filter(|_| query.compiled.is_reusable()) {
            let (sql, parameters, context) = (sql.clone(), parameters.clone(), Arc::clone(context));
            self.kept.insert(
                key,
                Arc::new(Kept {
                    sql,
                    parameters,
                    context,
                    reads,
                    query: Arc::clone(&query),
                }),
            );
        }
        Ok(Plan::Query(query))
    }

    fn compile(&self, mut plan: LogicalPlan, context: &Context) -> Result<Query> {
        if let Some(max_rows) = context.options.max_rows() {
            plan = LogicalPlanBuilder::from(plan)
                .limit(0, Some(max_rows))?
                .build()?;
        }
        let (schema, load) = (Arc::clone(plan.schema().inner()), least_load(&plan)?);
        let compiled = self.engine.compile(plan)?;
        let load = if load == Load::Light && !compiled.is_small() {
            Load::Heavy
        } else {
            load
        };
        Ok(Query {
            schema,
            compiled,
            load,
        })
    }
}

/// The load that a plan's shape implies, however small its tables.
fn least_load(plan: &LogicalPlan) -> Result<Load> {
    let mut load = Load::Trivial;
    plan.apply_with_subqueries(|node| {
        load = load.max(match node {
            LogicalPlan::TableScan(scan) if scan.source.table_type() == TableType::Base => {
                Load::Light
            }
            LogicalPlan::Join(_) | LogicalPlan::Unnest(_) | LogicalPlan::RecursiveQuery(_) => {
                Load::Heavy
            }
            _ => Load::Trivial,
        });
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(load)
}
