//! Plans statements, and keeps the plans of recent queries.
//!
//! A kept plan serves only the same text, values, user and settings, and only
//! while every file, view and grant that it read is as it was. Results are never
//! kept, nor is a plan that holds the value of `NOW()`. A lookup in a tiny table
//! is planned once for all values of the same types.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableType};
use moka::sync::Cache;

use super::{Parameter, Request};
use crate::engine::{Compiled, Engine};
use crate::error::Result;
use crate::session::Context;
use crate::sql::{Command, Planner, Reads, Statement, Values};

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
    is_instant: bool,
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

/// All that a plan was made for.
struct Key {
    sql: String,
    parameters: Parameters,
    context: Arc<Context>,
}

#[derive(PartialEq, Hash)]
enum Parameters {
    Values(Vec<Parameter>),
    Types(Vec<DataType>),
}

struct Kept {
    key: Key,
    /// Absent where the types alone were tried, and the plan needs the values.
    plan: Option<(Reads, Arc<Query>)>,
}

pub(super) struct Plans {
    pub planner: Planner,
    engine: Arc<Engine>,
    hasher: RandomState,
    kept: Cache<u64, Arc<Kept>>,
}

/// What is kept for a request, before any look at the files.
pub(super) struct Recalled {
    kept: Option<Arc<Kept>>,
    may_stay_open: bool,
}

impl Recalled {
    pub fn is_instant(&self) -> bool {
        self.plan().is_some_and(|(_, query)| query.is_instant)
    }

    fn plan(&self) -> Option<&(Reads, Arc<Query>)> {
        self.kept.as_ref()?.plan.as_ref()
    }
}

impl Parameters {
    fn values(request: &Request) -> Self {
        Self::Values(request.parameters.clone())
    }

    fn types(request: &Request) -> Self {
        Self::Types(
            request
                .parameters
                .iter()
                .map(Parameter::data_type)
                .collect(),
        )
    }
}

impl Plans {
    pub fn new(planner: Planner, engine: Arc<Engine>) -> Self {
        let weigh = |_: &u64, kept: &Arc<Kept>| {
            let values = match &kept.key.parameters {
                Parameters::Values(values) => values.iter().map(Parameter::size).sum(),
                Parameters::Types(types) => size_of_val(&types[..]),
            };
            u32::try_from(OVERHEAD_IN_TEXT_BYTES + kept.key.sql.len() + values).unwrap_or(u32::MAX)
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

    pub fn recall(&self, request: &Request) -> Recalled {
        let mut may_stay_open =
            !request.parameters.is_empty() && !request.parameters.iter().any(Parameter::is_null);
        let mut kept = None;
        if may_stay_open {
            kept = self.find(request, &Parameters::types(request));
            may_stay_open = kept.take_if(|kept| kept.plan.is_none()).is_none();
        }
        Recalled {
            kept: kept.or_else(|| self.find(request, &Parameters::values(request))),
            may_stay_open,
        }
    }

    pub async fn plan(&self, request: &Request, recalled: Recalled) -> Result<Plan> {
        if let Some((reads, query)) = recalled.plan() {
            if self.planner.is_current(&request.context, reads).await {
                metrics::counter!("plan_cache_hits_total").increment(1);
                return Ok(Plan::Query(Arc::clone(query)));
            }
            // An instant plan starts on its caller's thread, which must not do the planning.
            tokio::task::yield_now().await;
        }
        Box::pin(self.plan_anew(request, recalled.may_stay_open)).await
    }

    async fn plan_anew(&self, request: &Request, may_stay_open: bool) -> Result<Plan> {
        // Any error is left to the plan with the values, which words it for the user.
        if may_stay_open && let Ok(Some((reads, query))) = self.plan_open(request).await {
            self.keep(
                request,
                Parameters::types(request),
                Some((reads, Arc::clone(&query))),
            );
            return Ok(Plan::Query(query));
        }
        let Request { sql, context, .. } = request;
        let values = Values::Given(&request.parameters);
        let (statement, reads) = self.planner.plan(context, sql, values).await?;
        if may_stay_open {
            self.keep(request, Parameters::types(request), None);
        }
        let plan = match statement {
            Statement::Query(plan) => limited(*plan, context)?,
            Statement::Command(command) => return Ok(Plan::Command(command)),
        };
        let query = Query::of(&plan, self.engine.compile(plan.clone())?)?;
        if let Some(reads) = reads.filter(|_| query.compiled.is_reusable()) {
            self.keep(
                request,
                Parameters::values(request),
                Some((reads, Arc::clone(&query))),
            );
        }
        Ok(Plan::Query(query))
    }

    async fn plan_open(&self, request: &Request) -> Result<Option<(Reads, Arc<Query>)>> {
        let Request { sql, context, .. } = request;
        let values = Values::Like(&request.parameters);
        let (Statement::Query(plan), Some(reads)) = self.planner.plan(context, sql, values).await?
        else {
            return Ok(None);
        };
        let plan = limited(*plan, context)?;
        let compiled = self.engine.compile_open(plan.clone())?;
        compiled
            .map(|compiled| Ok((reads, Query::of(&plan, compiled)?)))
            .transpose()
    }

    fn hash(&self, request: &Request, parameters: &Parameters) -> u64 {
        let Request { sql, context, .. } = request;
        let Context {
            user,
            family,
            default_schema,
            ..
        } = &**context;
        self.hasher
            .hash_one((sql, parameters, user, family, default_schema))
    }

    fn find(&self, request: &Request, parameters: &Parameters) -> Option<Arc<Kept>> {
        self.kept
            .get(&self.hash(request, parameters))
            .filter(|kept| {
                let Key {
                    sql,
                    parameters: own,
                    context,
                } = &kept.key;
                (sql, own, context) == (&request.sql, parameters, &request.context)
            })
    }

    fn keep(&self, request: &Request, parameters: Parameters, plan: Option<(Reads, Arc<Query>)>) {
        let hash = self.hash(request, &parameters);
        let key = Key {
            sql: request.sql.clone(),
            parameters,
            context: Arc::clone(&request.context),
        };
        self.kept.insert(hash, Arc::new(Kept { key, plan }));
    }
}

impl Query {
    fn of(plan: &LogicalPlan, compiled: Compiled) -> Result<Arc<Self>> {
        let load = match least_load(plan)? {
            Load::Light if !compiled.is_small() => Load::Heavy,
            load => load,
        };
        Ok(Arc::new(Self {
            schema: Arc::clone(plan.schema().inner()),
            is_instant: load < Load::Heavy && compiled.is_instant(),
            compiled,
            load,
        }))
    }
}

fn limited(plan: LogicalPlan, context: &Context) -> Result<LogicalPlan> {
    Ok(match context.options.max_rows() {
        Some(rows) => LogicalPlanBuilder::from(plan)
            .limit(0, Some(rows))?
            .build()?,
        None => plan,
    })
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
