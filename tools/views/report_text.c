#include "core/base/message.h"
#include "core/base/size.h"
#include "core/base/text.h"
#include "replay/phrase.h"
#include "views/report.h"
#include "views/report_words.h"
#include "views/terminal.h"

#define PINNED_SHOWN (64 * MIB)

enum {
    LINES_SHOWN = 6,
    POOL_LINES_SHOWN = 2,
    COMMAND_WIDTH = 200,
    SOURCE_WIDTH = 86,
    FUNCTION_WIDTH = 120,
    SUMMARY_CARDS = 8,
};

static void put_stack(const struct stack *stack, const struct process *process, int indent)
{
    LIST_EACH(frame, stack->frames.list)
        terminal_line(frame->is_user ? STYLE_PLAIN : STYLE_FAINT, "%*s%s%s%s", indent, "",
                      phrase_location(frame, process), frame->function ? " in " : "",
                      frame->function ? terminal_clip(frame->function, FUNCTION_WIDTH) : "");
}

static void put_refusal(const struct card *card, const struct report_options *options)
{
    const struct refusal *refusal = &card->last_refusal;
    if (!refusal->time)
        return;
    const struct process *process = refusal->usage->process;
    if (refusal->usage->has_failed && !options->shows_stacks && options->at != MOMENT_REFUSAL)
        return; /* a finding has said it */
    terminal_paragraph(STYLE_PLAIN, 2, words_refusal(refusal));
    if (options->shows_stacks)
        put_stack(refusal->stack, process, 4);
}

static const char *details_of(const struct site_group *group)
{
    const struct site *site = group->site;
    const char *parts[] = {
        words_kind(site->kind),
        group->blocks > 1 ? phrase_count(group->blocks, "block", "blocks") : NULL,
        group->processes > 1 ? phrase_count(group->processes, "process", "processes") : NULL,
        site->kind == LOG_KIND_OVERHEAD && site->usage->overhead_is_estimate ? "estimated" : NULL,
        site->is_uncharged ? "not charged" : NULL,
    };
    const char *text = NULL;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i])
            text = text ? alloc_text("%s, %s", text, parts[i]) : parts[i];
    return text ? alloc_text("  (%s)", text) : "";
}

static void put_group(const struct site_group *group, const struct report_options *options,
                      bool is_brief)
{
    const struct site *site = group->site;
    const struct process *process = site->usage->process;
    const struct frame *place = site->kind == LOG_KIND_OVERHEAD ? NULL : site->stack->place;
    terminal_put(STYLE_STRONG, "%11s  ", SIZE_TEXT(group->bytes));
    terminal_put(STYLE_PLAIN, "%s", terminal_clip(phrase_group(group), FUNCTION_WIDTH));
    if (place && place->function && strcmp(place->function, "<module>") != 0)
        terminal_put(STYLE_PLAIN, " in %s", terminal_clip(place->function, SOURCE_WIDTH / 2));
    terminal_line(STYLE_FAINT, "%s", details_of(group));
    const char *source = is_brief ? NULL : phrase_source(place, process);
    if (source)
        terminal_line(STYLE_FAINT, "%15s%s", "", terminal_clip(source, SOURCE_WIDTH));
    if (options->shows_stacks)
        put_stack(site->stack, process, 15);
}

static void put_groups(const struct job *job, const struct card *card, enum layer_id layer,
                       const struct report_options *options)
{
    struct site_groups groups = card_groups(card, layer, options->at);
    if (!groups.list.count && (layer != LAYER_DRIVER || !card->layers[layer].bytes))
        return;
    terminal_newline();
    terminal_line(STYLE_PLAIN, "  %s %s:%s", words_layer(layer),
                  words_moment(job, card, layer, options->at),
                  groups.list.count ? "" : " nothing.");
    uint64_t shown = 0;
    size_t count = 0;
    /* Beside tensors, the driver's blocks say little more than which line made the pool grow. */
    bool is_brief =
        layer == LAYER_DRIVER && card->layers[LAYER_TENSOR].bytes > card->layers[layer].bytes / 4;
    size_t most = options->shows_all                ? SIZE_MAX
                  : is_brief || layer == LAYER_HOST ? POOL_LINES_SHOWN
                                                    : LINES_SHOWN;
    for (; count < groups.list.count; count++) {
        bool is_slight = !options->shows_all && groups.list.items[count].bytes < groups.total / 200;
        if ((count >= most || is_slight) && count + 1 < groups.list.count)
            break;
        put_group(&groups.list.items[count], options, is_brief);
        shown += groups.list.items[count].bytes;
    }
    if (count < groups.list.count)
        terminal_line(STYLE_FAINT, "%11s  %s (see --all)", SIZE_TEXT(groups.total - shown),
                      phrase_count(groups.list.count - count, "more line", "more lines"));
    free(groups.list.items);
}

static void put_card(const struct job *job, const struct card *card,
                     const struct report_options *options)
{
    terminal_newline();
    terminal_paragraph(STYLE_STRONG, 0, words_headline(card));
    put_refusal(card, options);
    if (options->at == MOMENT_REFUSAL && !card->last_refusal.time) {
        terminal_line(STYLE_PLAIN, "  Nothing was refused on this GPU.");
        return;
    }
    put_groups(job, card, LAYER_TENSOR, options);
    put_groups(job, card, LAYER_DRIVER, options);
    if (options->shows_all || card->layers[LAYER_HOST].bytes >= PINNED_SHOWN)
        put_groups(job, card, LAYER_HOST, options);
}

static void put_finding(const struct job *job, const struct finding_group *group)
{
    const struct finding *finding = group->first;
    const struct usage *usage = finding->usage;
    terminal_newline();
    terminal_put(usage && finding->is_fatal ? STYLE_ALARM : STYLE_STRONG, "%s", finding->kind);
    terminal_line(STYLE_PLAIN, "%s:", words_whose(job, group));
    terminal_paragraph(STYLE_PLAIN, 2, finding->text);
    const char *source = usage ? phrase_source(finding->stack->place, usage->process) : NULL;
    if (source)
        terminal_line(STYLE_FAINT, "%6s%s", "", terminal_clip(source, SOURCE_WIDTH));
    terminal_paragraph(STYLE_PLAIN, 2, finding->advice);
}

void report_text(const struct diagnosis *diagnosis, const struct report_options *options)
{
    const struct job *job = diagnosis->job;
    terminal_line(STYLE_STRONG, "Job %s: %s", job->name,
                  terminal_clip(phrase_command(job->lead), COMMAND_WIDTH));
    terminal_paragraph(job_has_failed(job) ? STYLE_ALARM : STYLE_PLAIN, 0, phrase_ending(job));
    if (!job->cards.count)
        terminal_line(STYLE_PLAIN, "Its logs show no use of a GPU.");
    LIST_EACH(group, diagnosis->groups)
        put_finding(job, group);
    LIST_EACH(card, job->cards)
        put_card(job, *card, options);
    if (diagnosis->footnote)
        put_finding(job, &(struct finding_group){diagnosis->footnote, 0});
    if (job->notes.count)
        terminal_newline();
    LIST_EACH(note, job->notes)
        terminal_paragraph(STYLE_PLAIN, 0, *note);
    if (diagnosis->request.bytes) {
        terminal_newline();
        terminal_paragraph(STYLE_STRONG, 0, words_request(diagnosis));
    }
}

void report_summary(const struct diagnosis *diagnosis, const char *folder)
{
    const struct job *job = diagnosis->job;
    const struct finding *first = diagnosis->findings.items;
    if (job_has_failed(job))
        message("%s", phrase_ending(job));
    if (!job->cards.count && !first) {
        message("the job's logs show no use of a GPU");
        return;
    }
    for (size_t i = 0; i < min_u64(job->cards.count, SUMMARY_CARDS); i++)
        message("%s", words_headline(job->cards.items[i]));
    if (first && first->usage)
        message("%s: %s", first->kind, first->text);
    char *quoted = alloc_quoted(folder);
    message("for the full account, run: vramcap report %s", quoted);
    free(quoted);
}
