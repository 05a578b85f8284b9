//! An optimized plan, and the operators that run it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::scalar::ScalarValue;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::memory::QueryMemory;
use super::rewrite::{any_expression, any_node};
use super::scale::{self, Scale};
use super::{distinct, planner, repairs, slots, taps};

/// A scan's metrics grow with each run, so operators are not kept for ever.
const RUNS_PER_TEMPLATE: usize = 128;

type Operators = Arc<dyn ExecutionPlan>;
type Rewrite = fn(Operators) -> Result<Operators>;

/// It can be started any number of times, also at once.
pub struct Compiled {
    plan: LogicalPlan,
    state: Arc<SessionState>,
    scale: Scale,
    is_reusable: bool,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    runs: usize,
    /// Operators that have never run, to be copied for each run.
    template: Option<Operators>,
}

impl Compiled {
    pub(super) fn new(
        plan: LogicalPlan,
        state: &Arc<SessionState>,
        scale: Scale,
        is_reusable: bool,
    ) -> Self {
        Self {
            plan,
            state: Arc::clone(state),
            scale,
            is_reusable,
            history: Mutex::default(),
        }
    }

    /// False if it holds the value that `NOW()` or its like had when it was compiled.
    pub fn is_reusable(&self) -> bool {
        self.is_reusable
    }

    /// Whether it reads few rows, and runs in the task that polls it.
    pub fn is_small(&self) -> bool {
        self.scale != Scale::Large
    }

    /// Whether it is sure to take less time than a move to another thread.
    pub fn is_instant(&self) -> bool {
        self.is_small() && scale::is_instant(&self.plan).unwrap_or(false)
    }

    /// The plan, if there is a way to run it in less memory.
    pub(super) fn fallback(&self) -> Result<Option<LogicalPlan>> {
        let has_alternative = any_node(&self.plan, |node| match node {
            LogicalPlan::Join(join) => !join.on.is_empty(),
            LogicalPlan::Aggregate(total) => {
                !total.group_expr.is_empty() || distinct::can_regroup(total)
            }
            LogicalPlan::Sort(_) | LogicalPlan::Window(_) => true,
            _ => false,
        });
        Ok(has_alternative?.then(|| self.plan.clone()))
    }

    /// Operators for one run.
    pub(super) async fn operators(&self) -> Result<Operators> {
        let (runs, template) = {
            let mut history = self.history.lock();
            history.runs += 1;
            (history.runs, history.template.clone())
        };
        if let Some(template) = template.filter(|_| runs % RUNS_PER_TEMPLATE != 0) {
            return reset_plan_states(template);
        }
        let operators = self.build().await?;
        if runs == 1 || !self.is_small() || any_node(&self.plan, shares_state)? {
            return Ok(operators);
        }
        self.history.lock().template = Some(Arc::clone(&operators));
        reset_plan_states(operators)
    }

    async fn build(&self) -> Result<Operators> {
        let planner = DefaultPhysicalPlanner::default();
        let root = planner
            .create_physical_plan(&self.plan, &*self.state)
            .await?;
        let mut root = repairs::drop_stale_limits(root)?;
        let rules = planner::rules(&self.state);
        let speedups: [(bool, Rewrite); 4] = [
            (rules.join_sieves, taps::sift_join_inputs),
            (rules.rollups, taps::group_sets_once),
            (rules.partial_grouping, taps::speed_up_grouping),
            (rules.eager_comparisons, taps::compare_eagerly),
        ];
        for (is_on, speed_up) in speedups {
            if is_on && !self.is_small() {
                root = speed_up(root)?;
            }
        }
        taps::charge_held_rows(taps::compact_views(root)?)
    }

    pub(super) async fn start(
        &self,
        parameters: &[ScalarValue],
        memory: &Arc<QueryMemory>,
        held: &watch::Receiver<bool>,
    ) -> Result<SendableRecordBatchStream> {
        let mut operators = self.operators().await?;
        if !parameters.is_empty() {
            operators = slots::fill(operators, parameters)?;
        }
        if !self.is_small() {
            operators = taps::hold_scans(operators, held)?;
        }
        self.run(operators, memory)
    }

    pub(super) fn run(
        &self,
        operators: Operators,
        memory: &Arc<QueryMemory>,
    ) -> Result<SendableRecordBatchStream> {
        let runtime = RuntimeEnv {
            memory_pool: Arc::clone(memory) as _,
            ..RuntimeEnv::clone(self.state.runtime_env())
        };
        // Only the decoding of plans looks functions up here.
        let task = TaskContext::new(
            None,
            String::new(),
            self.state.config().clone(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            Arc::new(runtime),
        );
        execute_stream(operators, Arc::new(task))
    }
}

/// Whether the copies of a node's operator would have some state in common.
fn shares_state(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Window(_) | LogicalPlan::Subquery(_) => true,
        // Its rows are computed when its operator is built.
        LogicalPlan::Values(_) => any_expression(node, Expr::is_volatile),
        _ => false,
    }
}
