//! Checks arrays that have come through the C interface, which Arrow takes on trust.

use arrow_array::{Array, OffsetSizeTrait, RecordBatch};
use arrow_data::{ArrayData, ByteView};
use arrow_schema::{ArrowError, DataType};
use shardlift::{Error, Result, SqlState};

/// Fails unless the columns at these positions keep all of Arrow's rules.
pub fn columns(batch: &RecordBatch, positions: impl IntoIterator<Item = usize>) -> Result<()> {
    let mut present = positions.into_iter().filter(|&position| position < batch.num_columns());
    present.try_for_each(|position| {
        let column = batch.column(position);
        // Making such an array has checked all that there is to check.
        if column.data_type().is_primitive() && column.nulls().is_none() {
            return Ok(());
        }
        array(&column.to_data()).map_err(|fault| {
            let name = batch.schema_ref().field(position).name();
            Error::new(
                SqlState::DATA_EXCEPTION,
                format!("column \"{name}\" is not a valid Arrow array"),
            )
            .with_detail(fault.to_string())
        })
    })
}

fn array(data: &ArrayData) -> Result<(), ArrowError> {
    data.validate()?;
    data.validate_nulls()?;
    data.child_data().iter().try_for_each(array)?;
    // Arrow's own check of texts is slower than most kernels, and reads what lies before a slice.
    let is_known_valid = match data.data_type() {
        DataType::Utf8 => are_texts::<i32>(data),
        DataType::LargeUtf8 => are_texts::<i64>(data),
        DataType::Utf8View => are_ascii_views(data),
        _ => false,
    };
    if is_known_valid { Ok(()) } else { data.validate_values() }
}

fn are_texts<O: OffsetSizeTrait>(data: &ArrayData) -> bool {
    let Some(offsets) = data.buffer::<O>(0).get(..=data.len()) else { return false };
    let ascend =
        offsets.iter().zip(&offsets[1..]).fold(true, |all, (start, end)| all & (start <= end));
    let (first, last) = (offsets[0].as_usize(), offsets[data.len()].as_usize());
    let is_cut_well =
        |text: &str| offsets.iter().all(|at| text.is_char_boundary(at.as_usize() - first));
    let bytes = data.buffers()[1].get(first..last).filter(|_| ascend);
    bytes.is_some_and(|bytes| bytes.is_ascii() || str::from_utf8(bytes).is_ok_and(is_cut_well))
}

fn are_ascii_views(data: &ArrayData) -> bool {
    const HIGH_BITS: u128 = u128::from_ne_bytes([0x80; 16]);
    data.buffer::<u128>(0)[..data.len()].iter().all(|&view| match ByteView::from(view) {
        ByteView { length: ..=12, .. } => view & HIGH_BITS == 0,
        ByteView { length, buffer_index, offset, .. } => {
            let buffer = data.buffers().get(1 + buffer_index as usize);
            let text = buffer.and_then(|it| it.get(offset as usize..)?.get(..length as usize));
            text.is_some_and(<[u8]>::is_ascii)
        }
    })
}
