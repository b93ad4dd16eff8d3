//! One process's files of one table.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use tempfile::TempPath;

use super::layout::{Kind, Layout};
use crate::export::temporary_beside;
use crate::sql::store::Result;

/// A row group is held in memory until it has so many rows, or so much text.
const GROUP_ROWS: usize = 1 << 16;
const GROUP_TEXT_BYTES: usize = 32 << 20;
/// A file's footer is held in memory too, and grows with each group.
const FILE_GROUPS: usize = 128;

pub struct Table<'a> {
    pub layout: &'a Layout,
    folder: PathBuf,
    process: i64,
    columns: Vec<Values>,
    text_bytes: usize,
    writer: Option<SerializedFileWriter<fs::File>>,
    /// Under names that readers pass over.
    files: Vec<TempPath>,
}

#[derive(Clone)]
pub enum Value {
    Null,
    Integer(i64),
    Real(f64),
    Text(ByteArray),
}

/// A column of the open row group. Only the list of its kind is used.
#[derive(Clone, Default)]
struct Values {
    /// For each row, 0 if it is null and else 1.
    levels: Vec<i16>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    texts: Vec<ByteArray>,
}

impl<'a> Table<'a> {
    pub fn new(layout: &'a Layout, folder: PathBuf, process: i64) -> Table<'a> {
        let columns = vec![Values::default(); layout.columns.len()];
        Table { layout, folder, process, columns, text_bytes: 0, writer: None, files: Vec::new() }
    }

    /// Takes a value of the column's kind, or a null.
    #[inline]
    pub fn push(&mut self, column: usize, value: Value) {
        let values = &mut self.columns[column];
        values.levels.push(i16::from(!matches!(value, Value::Null)));
        match value {
            Value::Null => {}
            Value::Integer(figure) => values.integers.push(figure),
            Value::Real(figure) => values.reals.push(figure),
            Value::Text(text) => {
                self.text_bytes += text.len();
                values.texts.push(text);
            }
        }
    }

    pub fn end_row(&mut self) -> Result<()> {
        let is_full = self.rows() >= GROUP_ROWS || self.text_bytes >= GROUP_TEXT_BYTES;
        if is_full { self.write_group() } else { Ok(()) }
    }

    /// With no rows it still makes a file, so that the table can be queried.
    pub fn close(&mut self) -> Result<()> {
        if self.rows() > 0 {
            self.write_group()?;
        } else if self.files.is_empty() {
            self.writer = Some(self.next_file()?);
        }
        self.writer.take().map(SerializedFileWriter::close).transpose()?;
        Ok(())
    }

    /// Puts the closed files in the place of any from an earlier export of the process.
    pub fn publish(mut self) -> Result<()> {
        let count = self.files.len();
        for (number, file) in std::mem::take(&mut self.files).into_iter().enumerate() {
            file.persist(self.path(number)).map_err(|error| error.error)?;
        }
        match (count..).find_map(|number| fs::remove_file(self.path(number)).err()) {
            Some(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn rows(&self) -> usize {
        self.columns[0].levels.len()
    }

    fn path(&self, number: usize) -> PathBuf {
        self.folder.join(format!("{}-{number}.parquet", self.process))
    }

    fn write_group(&mut self) -> Result<()> {
        let mut writer = self.writer.take().map_or_else(|| self.next_file(), Ok)?;
        let mut group = writer.next_row_group()?;
        for (column, values) in self.layout.columns.iter().zip(&mut self.columns) {
            let Values { levels, integers, reals, texts } = values;
            let mut out = group.next_column()?.expect("the schema is of this layout");
            let nulls = Some(&levels[..]);
            match column.kind {
                Kind::Integer => out.typed::<Int64Type>().write_batch(integers, nulls, None),
                Kind::Real => out.typed::<DoubleType>().write_batch(reals, nulls, None),
                Kind::Text => out.typed::<ByteArrayType>().write_batch(texts, nulls, None),
            }?;
            out.close()?;
            levels.clear();
            integers.clear();
            reals.clear();
            texts.clear();
        }
        self.text_bytes = 0;
        group.close()?;
        if writer.flushed_row_groups().len() < FILE_GROUPS {
            self.writer = Some(writer);
        } else {
            writer.close()?;
        }
        Ok(())
    }

    fn next_file(&mut self) -> Result<SerializedFileWriter<fs::File>> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let mut fields = Vec::new();
        for column in &self.layout.columns {
            let (name, field) = (&*column.name, Type::primitive_type_builder);
            let field = match column.kind {
                Kind::Integer => field(name, Physical::INT64),
                Kind::Real => field(name, Physical::DOUBLE),
                Kind::Text => {
                    field(name, Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String))
                }
            };
            fields.push(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?));
            if let "id" | "parent" | "span" | "call" | "correlation" | "start_ns" | "end_ns"
            | "time_ns" = name
            {
                // These seldom repeat, and are near their neighbours.
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
        }
        let schema = Type::group_type_builder(self.layout.name).with_fields(fields).build()?;
        fs::create_dir_all(&self.folder)?;
        let (file, path) = temporary_beside(&self.path(0))?.into_parts();
        self.files.push(path);
        Ok(SerializedFileWriter::new(file, schema.into(), properties.build().into())?)
    }
}
