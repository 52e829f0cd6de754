//! The memory that may be read where no lane asks for it: the pipeline's own storage and tables, which can be padded so that
//! a wide load may pass their end, and the tables that its caller passes.

use crate::ir::{Data, Map, Module, Op, Stmt, VarId, visit, visit_mut};
use crate::lower::nest::PassedTable;

pub struct Owned {
    buffers: Map<VarId, Buffer>,
    pub passed: Map<VarId, PassedTable>,
}

pub struct Buffer {
    /// Its size, if that is a constant.
    pub bytes: Option<i64>,
    spare: i64,
}

impl Buffer {
    pub fn read_past_end(&mut self, bytes: i64) {
        self.spare = self.spare.max(bytes);
    }
}

impl Owned {
    pub fn survey(module: &Module, passed: &Map<VarId, PassedTable>) -> Owned {
        let (exprs, mut buffers) = (&module.exprs, Map::default());
        visit(&module.functions[0].body, &mut |stmt| match *stmt {
            Stmt::Allocate { buffer, element, count, .. } => {
                let bytes = exprs.as_idx(count).map(|count| count.saturating_mul(element.bytes().into()));
                buffers.insert(buffer, Buffer { bytes, spare: 0 });
            }
            Stmt::Let { var, value }
                if let Op::DataAddress(data) = exprs.op(value)
                    && let Data::Bytes(bytes) = &module.data[data.index()] =>
            {
                buffers.insert(var, Buffer { bytes: Some(bytes.len() as i64), spare: 0 });
            }
            _ => {}
        });
        Owned { buffers, passed: passed.clone() }
    }

    pub fn get(&mut self, buffer: VarId) -> Option<&mut Buffer> {
        self.buffers.get_mut(&buffer)
    }

    pub fn pad(self, module: &mut Module) {
        let exprs = &mut module.exprs;
        visit_mut(&mut module.functions[0].body, &mut |stmt| {
            let buffer = stmt.bound_var().and_then(|var| self.buffers.get(&var));
            let Some(&Buffer { spare: spare @ 1.., .. }) = buffer else { return };
            match stmt {
                Stmt::Allocate { element, count, .. } => *count = exprs.add(*count, spare / i64::from(element.bytes())),
                Stmt::Let { value, .. }
                    if let Op::DataAddress(data) = exprs.op(*value)
                        && let Data::Bytes(bytes) = &mut module.data[data.index()] =>
                {
                    bytes.resize(bytes.len() + spare as usize, 0);
                }
                _ => unreachable!("only these are owned"),
            }
        });
    }
}
