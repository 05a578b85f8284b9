//! One stage's share of the work on one worker.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Weak};

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{exec_datafusion_err, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::metrics::{Count, Label, Metric, MetricValue, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_distributed::DistributedTaskContext;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::sync::OnceCell;

use super::codec::{Codec, garbled};
use super::executor::{Executor, Query};
use super::parcel::{Parcel, Table, columns_of};
use super::{Plan, as_scan, connected};
use crate::cluster::{Content, Fault, Leaf, Links};
use crate::engine::{QueryMemory, planner, taps};
use crate::error::ErrorKind;
use crate::storage::{FileTable, TableFiles};

/// The label under which a task's analyzed plan travels, among its metrics.
const ANALYSIS: &str = "analysis";

pub(super) struct Task {
    parcel: Parcel,
    executor: Arc<Executor>,
    memory: Arc<QueryMemory>,
    links: Links,
    /// Made by the first reader, since opening a table may have to wait.
    running: OnceCell<(Plan, Arc<TaskContext>)>,
}

impl Task {
    async fn run(
        self: Arc<Self>,
        partition: usize,
        place: Arc<DistributedTaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (plan, context) = self.running.get_or_try_init(|| self.prepare(place)).await?;
        plan.execute(partition, Arc::clone(context))
    }

    async fn prepare(
        &self,
        place: Arc<DistributedTaskContext>,
    ) -> Result<(Plan, Arc<TaskContext>)> {
        let tables = try_join_all(self.parcel.tables.iter().map(|it| self.open(it))).await?;
        let plan = Codec::new(&self.executor.functions, tables).decode(&self.parcel.operators)?;
        let state = self.executor.engine.state();
        let plan = taps::equip(plan, Some(&planner::rules(state)))?;
        let plan = taps::guard_broadcasts(plan)?.transform_up(|node| {
            Ok(match as_scan(&node) {
                Some(_) => Transformed::yes(taps::count_rows(node, "worker_scanned_rows_total")),
                None => Transformed::no(node),
            })
        });
        if self.parcel.manner.spills_early {
            self.memory.spill_early();
        }
        let config = connected(state.config().clone(), &self.links)?
            .with_batch_size(self.parcel.manner.batch_rows.max(1) as usize)
            .with_extension(place);
        metrics::counter!("worker_tasks_total").increment(1);
        Ok((plan?.data, self.memory.task(state, config)))
    }

    async fn open(&self, table: &Table) -> Result<Arc<FileTable>> {
        let files: TableFiles = serde_json::from_slice(&table.files).map_err(garbled)?;
        let root = self.executor.root(&files.source)?;
        let opened = FileTable::open_again(root, files).await?;
        if columns_of(&opened)? != table.schema {
            let message = format!("{opened:?} has other columns than the coordinator found");
            return Err(ErrorKind::DataRead.error(message).into());
        }
        Ok(Arc::new(opened))
    }
}

/// The worker's side of the library's codec: it files a task under its query.
#[derive(Debug)]
pub(super) struct Unpacker(pub Weak<Query>);

impl PhysicalExtensionCodec for Unpacker {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let query = self.0.upgrade().ok_or_else(ended)?;
        let parcel = Parcel::decode(bytes).map_err(garbled)?;
        let schema = Arc::new(Schema::try_from(&parcel.schema)?);
        let shape = EmptyExec::new(Arc::clone(&schema)).with_partitions(parcel.partitions as usize);
        let task = Arc::new(Task {
            parcel,
            executor: Arc::clone(&query.executor),
            memory: Arc::clone(&query.memory),
            links: query.links.clone(),
            running: OnceCell::new(),
        });
        let content = Handle {
            query: self.0.clone(),
            task: Arc::downgrade(&task),
            schema,
        };
        query.tasks.lock().push(task);
        let properties = Arc::clone(shape.properties());
        Ok(Arc::new(Leaf {
            content,
            properties,
        }))
    }

    fn try_encode(
        &self,
        _: Plan,
        _: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        not_impl_err!("a worker hands out no tasks")
    }
}

pub(super) fn ended() -> DataFusionError {
    exec_datafusion_err!("the query has ended")
}

/// All that the library holds of a task.
struct Handle {
    query: Weak<Query>,
    task: Weak<Task>,
    schema: SchemaRef,
}

impl fmt::Debug for Handle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Task")
    }
}

impl Content for Handle {
    fn run(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (query, task) = self
            .query
            .upgrade()
            .zip(self.task.upgrade())
            .ok_or_else(ended)?;
        let (worker, stopped) = (query.own.address, Arc::clone(&query.stopped));
        let opening = task.run(partition, DistributedTaskContext::from_ctx(&context));
        let batches = taps::contain_panics(stream::once(opening).try_flatten());
        let batches = stream::try_unfold(
            (batches, stopped),
            move |(mut batches, stopped)| async move {
                let next = tokio::select! {
                    biased;
                    fault = stopped.wait() => Err(fault.clone()),
                    next = batches.next() => next.transpose().map_err(|error| Fault::of(error, worker)),
                };
                Ok(next?.map(|batch| (batch, (batches, stopped))))
            },
        );
        let schema = Arc::clone(&self.schema);
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let task = self
            .task
            .upgrade()
            .filter(|it| it.parcel.manner.is_analyzed)?;
        let measured = DisplayableExecutionPlan::with_metrics(&*task.running.get()?.0);
        let labels = vec![Label::new(ANALYSIS, measured.indent(false).to_string())];
        let value = MetricValue::Count {
            name: Cow::Borrowed(ANALYSIS),
            count: Count::new(),
        };
        let mut metrics = MetricsSet::new();
        metrics.push(Arc::new(Metric::new_with_labels(value, None, labels)));
        Some(metrics)
    }
}

/// The analyzed plan among the metrics that a worker sent.
pub(super) fn analysis(metrics: &[MetricsSet]) -> Option<&str> {
    let mut labels = metrics
        .iter()
        .flat_map(MetricsSet::iter)
        .flat_map(|it| it.labels());
    labels.find(|it| it.name() == ANALYSIS).map(Label::value)
}
