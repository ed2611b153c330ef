/*
 * metadata.c
 *	  Aggregates that a zone map can answer for whole zones.
 *
 * Without GROUP BY, the zone scans beneath the node are asked for the totals.
 * Their answers go into the one state, beside the rows of the other zones.
 */
#include "postgres.h"

#include "aggregate/metadata.h"
#include "zonemap/zonemap.h"

static SfoptQuestion *
question_for(const SfoptCall *call)
{
	SfoptQuestion question = {.type = call->spec.type, .collation = call->spec.collation};
	Expr *argument = call->args != NIL ? sfopt_strip_relabel(linitial(call->args)) : NULL;
	SfoptOperation operation = call->spec.operation;
	bool is_extreme = operation == SFOPT_OP_MIN || operation == SFOPT_OP_MAX;

	if (call->form != SFOPT_FORM_SIMPLE || call->filter != NULL || call->pivot != NULL || list_length(call->args) > 1)
		return NULL;
	if (operation == SFOPT_OP_COUNT && (argument == NULL || (IsA(argument, Const) && !((Const *) argument)->constisnull)))
		question.kind = SFOPT_ASK_ROWS;
	else if (argument == NULL || !IsA(argument, Var) ||
			 (operation != SFOPT_OP_COUNT && !is_extreme && call->kernel->add_total == NULL))
		return NULL;
	else if (operation == SFOPT_OP_COUNT)
		question.kind = SFOPT_ASK_COUNT;
	else if (is_extreme)
		question.kind = operation == SFOPT_OP_MIN ? SFOPT_ASK_MIN : SFOPT_ASK_MAX;
	else
		question.kind = SFOPT_ASK_SUM;
	question.column = question.kind != SFOPT_ASK_ROWS ? (Var *) argument : NULL;
	return memcpy(palloc(sizeof(question)), &question, sizeof(question));
}

/* An SfoptQuestion for each call, or NIL if any needs the rows themselves. */
List *
sfopt_questions_for(List *calls)
{
	List *questions = NIL;
	ListCell *cell;

	foreach(cell, calls)
	{
		questions = lappend(questions, question_for(lfirst(cell)));
		if (llast(questions) == NULL)
			return NIL;
	}
	return questions;
}

static void
receive_answer(void *arg, const SfoptQuestion *question, const SfoptAnswer *answer)
{
	const SfoptCell *cell = question->asker;
	char *state = sfopt_table_state(((SfoptNode *) arg)->grouper->table, 0) + cell->offset;

	if (question->kind == SFOPT_ASK_MIN || question->kind == SFOPT_ASK_MAX)
		sfopt_kernel_add_one(cell->kernel, state, answer->extreme);
	else if (question->kind == SFOPT_ASK_SUM)
		cell->kernel->class->add_total(cell->kernel, state, &answer->sum, answer->count);
	else
		cell->kernel->class->add_repeated(cell->kernel, state, 0, answer->count);
}

/* For a node that has one group. */
void
sfopt_ask_zone_scans(SfoptNode *node, const SfoptLayout *layout)
{
	List *calls = NIL;
	List *questions;
	ListCell *cell;
	ListCell *question;

	foreach(cell, layout->plain_cells)
		calls = lappend(calls, unconstify(SfoptCall *, ((SfoptCell *) lfirst(cell))->feed->call));
	if (layout->routers != NIL || (questions = sfopt_questions_for(calls)) == NIL)
		return;
	forboth(cell, layout->plain_cells, question, questions)
		((SfoptQuestion *) lfirst(question))->asker = lfirst(cell);
	foreach(cell, sfopt_source_scans(node->source))
		sfopt_zone_scan_ask(lfirst(cell), questions, receive_answer, node);
}
