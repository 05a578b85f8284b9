//! Encodes the cast that gives a union's input its field. DataFusion's own
//! encoding keeps the type alone, and loses that the field is nullable.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::CastExpr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_expr_node::ExprType;
use datafusion_proto::protobuf::{
    self, PhysicalExprNode, PhysicalExtensionExprNode, PhysicalPlanNode,
};
use prost::Message;

use super::Plan;
use super::codec::garbled;

pub(super) struct KeepingFields;

impl PhysicalProtoConverterExtension for KeepingFields {
    fn execution_plan_to_proto(
        &self,
        plan: &Plan,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), codec, self)
    }

    fn proto_to_execution_plan(
        &self,
        node: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Plan> {
        self.default_proto_to_execution_plan(node, context)
    }

    fn physical_expr_to_proto(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        let cast = expr.downcast_ref::<CastExpr>();
        let Some(cast) = cast.filter(|cast| cast.has_explicit_nullability()) else {
            return serialize_physical_expr_with_converter(expr, codec, self);
        };
        let node = PhysicalExtensionExprNode {
            expr: protobuf::Field::try_from(&**cast.target_field())?.encode_to_vec(),
            inputs: vec![self.physical_expr_to_proto(cast.expr(), codec)?],
        };
        Ok(PhysicalExprNode {
            expr_id: None,
            expr_type: Some(ExprType::Extension(node)),
        })
    }

    fn proto_to_physical_expr(
        &self,
        node: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        if let Some(ExprType::Extension(cast)) = &node.expr_type
            && let [input] = &cast.inputs[..]
        {
            let field = protobuf::Field::decode(&cast.expr[..]).map_err(garbled)?;
            let field = Arc::new(Field::try_from(&field)?);
            let input = self.proto_to_physical_expr(input, schema, context)?;
            return Ok(Arc::new(CastExpr::new_with_target_field(
                input, field, None,
            )));
        }
        self.default_proto_to_physical_expr(node, schema, context)
    }
}
