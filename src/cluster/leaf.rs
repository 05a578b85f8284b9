//! A plan node with no children, so that no rewrite reaches what it holds.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};

type Plan = Arc<dyn ExecutionPlan>;

pub trait Content: fmt::Debug + Send + Sync + 'static {
    fn run(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream>;

    fn metrics(&self) -> Option<MetricsSet> {
        None
    }
}

#[derive(Debug)]
pub struct Leaf<T> {
    pub content: T,
    pub properties: Arc<PlanProperties>,
}

pub type Sealed = Leaf<Plan>;

pub fn seal(plan: Plan) -> Plan {
    Arc::new(Sealed {
        properties: Arc::clone(plan.properties()),
        content: plan,
    })
}

impl Content for Plan {
    fn run(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.execute(partition, task)
    }
}

impl<T: Content> DisplayAs for Leaf<T> {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl<T: Content> ExecutionPlan for Leaf<T> {
    fn name(&self) -> &str {
        "LeafExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.content.run(partition, task)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.content.metrics()
    }
}
