/*
 * answers.c
 *	  Totals from the summaries of exact zones.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "zonemap/answers.h"
#include "zonemap/summary.h"

typedef struct SfoptTotal Total;

static bool
find_track(const SfoptPredicate *predicate, Total *total, Expr *column)
{
	const SfoptQuestion *question = total->question;
	bool is_extreme = question->kind == SFOPT_ASK_MIN || question->kind == SFOPT_ASK_MAX;

	total->track = sfopt_find_track(predicate, column, is_extreme ? question->collation : InvalidOid);
	if (total->track == NULL)
		return false;
	if (question->kind == SFOPT_ASK_SUM)
		return total->track->summable && total->track->type->type_id == getBaseType(question->type);
	return !is_extreme || total->track->type->btree_opf == lookup_type_cache(getBaseType(question->type), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* NULL unless the map keeps all that is asked.  outputs are what the questions' columns refer to, if not the table. */
SfoptInquiry *
sfopt_inquiry_create(const SfoptPredicate *predicate, List *questions, List *outputs)
{
	SfoptInquiry *inquiry = palloc0(offsetof(SfoptInquiry, totals) + list_length(questions) * sizeof(Total));
	ListCell *cell;

	foreach(cell, questions)
	{
		Total *total = &inquiry->totals[inquiry->count++];
		const SfoptQuestion *question = total->question = lfirst(cell);

		if (question->column != NULL &&
			!find_track(predicate, total, outputs != NIL ? list_nth(outputs, question->column->varattno - 1) : (Expr *) question->column))
			return NULL;
	}
	return predicate->map->partial ? NULL : inquiry;
}

/* Can the entry answer, provided that all pages of its zone were all-visible before it was read? */
bool
sfopt_inquiry_fits(const SfoptInquiry *inquiry, const SfoptZone *entry)
{
	if (!(entry->flags & SFOPT_ZONE_EXACT))
		return false;
	for (const Total *total = inquiry->totals; total < inquiry->totals + inquiry->count; total++)
	{
		SfoptQuestionKind kind = total->question->kind;
		uint8 flags = kind != SFOPT_ASK_ROWS ? sfopt_summary(total->track, entry)->flags : 0;

		if (kind == SFOPT_ASK_SUM ? !(flags & SFOPT_SUMMARY_SUMMED) : kind != SFOPT_ASK_COUNT && (flags & SFOPT_SUMMARY_LOOSE))
			return false;
	}
	return true;
}

static void
deliver(SfoptInquiry *inquiry, Total *total)
{
	if (total->answer.count == 0)
		return;
	if (total->question->kind == SFOPT_ASK_MIN || total->question->kind == SFOPT_ASK_MAX)
		total->answer.extreme = sfopt_track_value(total->track, total->answer.extreme);
	inquiry->receive(inquiry->arg, total->question, &total->answer);
	total->answer.count = 0;
}

static void
add_sum(SfoptInquiry *inquiry, Total *total, const SfoptSummary *summary)
{
	SfoptDecimalSum sum = sfopt_summary_total(total->track, summary);

	if (total->answer.count > 0 && sfopt_decimal_sum_merge(&total->answer.sum, sum))
		return;
	deliver(inquiry, total);
	total->answer.sum = sum;
}

static void
add_extreme(Total *total, const SfoptSummary *summary)
{
	bool high = total->question->kind == SFOPT_ASK_MAX;
	Datum key;

	sfopt_summary_end(total->track, summary, high, &key);
	if (total->answer.count == 0 ||
		sfopt_track_compare(total->track, high ? key : total->answer.extreme, high ? total->answer.extreme : key) >= 0)
		total->answer.extreme = key;
}

/* The entry must fit, and stay in place until the next delivery. */
void
sfopt_inquiry_add(SfoptInquiry *inquiry, const SfoptZone *entry)
{
	for (Total *total = inquiry->totals; total < inquiry->totals + inquiry->count; total++)
	{
		SfoptQuestionKind kind = total->question->kind;
		const SfoptSummary *summary;
		uint32 count;

		if (kind == SFOPT_ASK_ROWS)
		{
			total->answer.count += entry->rows;
			continue;
		}
		summary = sfopt_summary(total->track, entry);
		count = entry->rows - summary->nulls;
		if (count > 0 && kind == SFOPT_ASK_SUM)
			add_sum(inquiry, total, summary);
		else if (count > 0 && (kind == SFOPT_ASK_MIN || kind == SFOPT_ASK_MAX))
			add_extreme(total, summary);
		total->answer.count += count;
	}
}

void
sfopt_inquiry_deliver(SfoptInquiry *inquiry)
{
	for (int i = 0; i < inquiry->count; i++)
		deliver(inquiry, &inquiry->totals[i]);
}
